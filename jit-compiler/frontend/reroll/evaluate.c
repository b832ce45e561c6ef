/* Symbolic execution of straight code. Sums, products and addresses are polynomials, and any other operation
 * is an atom that its operands name. Memory is one more value: a load takes it as an operand, and an effect
 * replaces it.
 *
 * Equal polynomials are equal values. Where the converse fails, the loops merely stay as they are. */
#include "frontend/reroll/reroll.h"

enum { MOST_OPERANDS = 8, DEEPEST_INPUT = 200, ID_BITS = 10 };

static bool is_narrow_integer(LLVMValueRef value) {
  return ir_kind(value) == LLVMIntegerTypeKind && LLVMGetIntTypeWidth(LLVMTypeOf(value)) <= 64;
}

int reroll_width(LLVMValueRef value) {
  return is_narrow_integer(value) ? (int)LLVMGetIntTypeWidth(LLVMTypeOf(value)) : 64;
}

static bool is_pure(LLVMValueRef instruction) {
  if (kfjit_division_opcode(instruction)) return true;
  if (ir_called_asm(instruction))
    return !LLVMGetInlineAsmHasSideEffects(ir_called_asm(instruction)) &&
           !ir_string_attribute(instruction, KFJIT_UNKNOWN_PTX);
  if (LLVMIsACallInst(instruction))
    return *ir_callee_name(instruction) && ir_is_speculatable(LLVMGetCalledValue(instruction));
  return ir_address_operand(instruction) < 0 && !LLVMIsAFenceInst(instruction) &&
         !LLVMIsAAllocaInst(instruction);
}

static bool is_index(LLVMValueRef value, ir_map **seen, int depth) {
  if (ir_map_get(*seen, value) || LLVMIsAFunction(value)) return true;
  ir_map_put(seen, value, value);
  if (!is_narrow_integer(value) || depth > DEEPEST_INPUT) return false;
  if (!LLVMIsAInstruction(value)) return true;
  bool index = is_pure(value);
  for (int i = 0; index && i < LLVMGetNumOperands(value); i++)
    index = is_index(LLVMGetOperand(value, i), seen, depth + 1);
  return index;
}

bool reroll_is_index(LLVMValueRef value) {
  ir_map *seen = NULL;
  bool index = is_index(value, &seen, 0);
  ir_map_free(&seen);
  return index;
}

static bool is_before_loops(const frame *f, LLVMValueRef value) {
  return !reroll_is_inside(f->proof->pair, value);
}

static const polynomial *atom_for(frame *f, LLVMValueRef value, const uintptr_t *key, size_t length,
                                  bool varies) {
  algebra *a = &f->proof->algebra;
  const polynomial *x = poly_atom(a, reroll_width(value), key, length, (atom){.varies = varies});
  atom *it = &a->atoms.at[x->terms[0].atoms[0] - 1];
  /* On the other routes, the atom is equal to this value only because of what the remainder is there. */
  if (!it->value && f->proof->remainder == f->proof->remainder_symbol && is_before_loops(f, value) &&
      reroll_is_index(value))
    it->value = value;
  return x;
}

/* What tells two instructions of one opcode apart, beside their operands and type. */
static uintptr_t variant_of(LLVMValueRef instruction) {
  switch (ir_opcode(instruction)) {
  case LLVMICmp: return LLVMGetICmpPredicate(instruction);
  case LLVMFCmp: return LLVMGetFCmpPredicate(instruction);
  case LLVMGetElementPtr: return (uintptr_t)LLVMGetGEPSourceElementType(instruction);
  case LLVMLoad:
  case LLVMStore: return 2 * LLVMGetOrdering(instruction) + LLVMGetVolatile(instruction);
  case LLVMAtomicRMW: return LLVMGetAtomicRMWBinOp(instruction) << 8 | LLVMGetOrdering(instruction);
  case LLVMExtractValue:
  case LLVMInsertValue:
    return LLVMGetNumIndices(instruction) == 1 ? *LLVMGetIndices(instruction) : (uintptr_t)instruction;
  case LLVMShuffleVector:
  case LLVMAlloca:
  case LLVMFence:
  case LLVMAtomicCmpXchg: return (uintptr_t)instruction;
  default: return 0;
  }
}

static bool commutes(LLVMValueRef instruction) {
  LLVMOpcode opcode = ir_opcode(instruction);
  return opcode == LLVMFAdd || opcode == LLVMFMul || opcode == LLVMMul || opcode == LLVMAnd ||
         opcode == LLVMOr || opcode == LLVMXor ||
         (opcode == LLVMICmp && LLVMGetICmpPredicate(instruction) <= LLVMIntNE) ||
         ir_name_in(ir_callee_name(instruction),
                    "llvm.fma llvm.maximumnum llvm.minimumnum llvm.smax llvm.smin llvm.umax llvm.umin");
}

/* `memory` is NULL for an instruction that does not depend on it. */
static const polynomial *uninterpreted(frame *f, LLVMValueRef instruction, const polynomial *memory) {
  enum { HEAD = 4, WORDS = 2 };
  uintptr_t key[HEAD + WORDS * MOST_OPERANDS] = {ir_opcode(instruction), variant_of(instruction),
                                                 (uintptr_t)LLVMTypeOf(instruction), (uintptr_t)memory};
  int count = LLVMGetNumOperands(instruction);
  if (count > MOST_OPERANDS) return NULL;
  bool varies = !is_pure(instruction);
  for (int i = 0; i < count; i++) {
    const polynomial *operand = reroll_value(f, LLVMGetOperand(instruction, i));
    if (!operand) return NULL;
    varies |= poly_varies(&f->proof->algebra, operand);
    key[HEAD + i] = (uintptr_t)operand;
    key[HEAD + count + i] = (uintptr_t)LLVMTypeOf(LLVMGetOperand(instruction, i));
  }
  if (commutes(instruction) && key[HEAD] > key[HEAD + 1]) {
    uintptr_t first = key[HEAD];
    key[HEAD] = key[HEAD + 1], key[HEAD + 1] = first;
  }
  return atom_for(f, instruction, key, HEAD + WORDS * count, varies);
}

/* `user` extends the narrow value to its own width. */
static const polynomial *extend(frame *f, LLVMValueRef user, const polynomial *narrow, bool is_signed) {
  proof *p = f->proof;
  if (!narrow) return NULL;
  if (poly_is_constant(narrow)) {
    uint64_t mask = is_signed ? UINT64_MAX : UINT64_MAX >> (64 - narrow->width);
    return poly_constant(&p->algebra, reroll_width(user), (int64_t)(poly_constant_term(narrow) & mask));
  }
  /* Narrower integers, and masks, are meant to wrap. */
  if (p->extends_sums && narrow->width == 32 && reroll_require_no_wrap(p, narrow, is_signed))
    return poly_resize(&p->algebra, narrow, reroll_width(user));
  const uintptr_t key[] = {is_signed ? LLVMSExt : LLVMZExt, reroll_width(user), (uintptr_t)narrow};
  return atom_for(f, user, key, KF_COUNT(key), poly_varies(&p->algebra, narrow));
}

/* Finds the remainder, and the trips without it, in the masks that compute them. */
static const polynomial *apply_mask(frame *f, LLVMValueRef user, const polynomial *x, uint64_t mask) {
  proof *p = f->proof;
  algebra *a = &p->algebra;
  uint64_t low = p->pair->factor - 1;
  int width = reroll_width(user), bits = __builtin_popcountll(mask);
  bool of_trips = p->trips && x == poly_resize(a, p->trips, width);
  if (of_trips && mask == low) return poly_resize(a, p->remainder, width);
  /* LLVM leaves out the high bits that it knows to be clear. */
  int reach = __builtin_ctzll(~(mask | low) | 2 * MOST_TRIPS);
  if (of_trips && !(mask & low) && reach >= ID_BITS &&
      reroll_require(p, p->trips, 1, ((int64_t)1 << reach) - 1))
    return poly_subtract(a, x, p->remainder);
  return mask && !(mask & (mask + 1)) && bits < width ? extend(f, user, poly_resize(a, x, bits), false)
                                                      : NULL;
}

static const polynomial *offset_address(frame *f, LLVMValueRef address) {
  if (LLVMGetNumOperands(address) != 2 || ir_kind(address) != LLVMPointerTypeKind) return NULL;
  LLVMValueRef index = LLVMGetOperand(address, 1);
  if (!is_narrow_integer(index) || reroll_width(index) != 64) return NULL;
  algebra *a = &f->proof->algebra;
  LLVMTargetDataRef layout = LLVMGetModuleDataLayout(LLVMGetGlobalParent(ir_function_of(address)));
  const polynomial *size =
      poly_constant(a, 64, (int64_t)LLVMABISizeOfType(layout, LLVMGetGEPSourceElementType(address)));
  return poly_add(a, reroll_value(f, LLVMGetOperand(address, 0)),
                  poly_multiply(a, reroll_value(f, index), size));
}

/* NULL for anything but arithmetic that polynomials can express. */
static const polynomial *interpret(frame *f, LLVMValueRef instruction) {
  algebra *a = &f->proof->algebra;
  LLVMOpcode opcode = ir_opcode(instruction);
  if (opcode == LLVMGetElementPtr) return offset_address(f, instruction);
  bool binary = LLVMIsABinaryOperator(instruction);
  if ((!binary && !LLVMIsACastInst(instruction)) || !is_narrow_integer(instruction) ||
      !is_narrow_integer(LLVMGetOperand(instruction, 0)))
    return NULL;
  int width = reroll_width(instruction);
  const polynomial *x = reroll_value(f, LLVMGetOperand(instruction, 0)),
                   *y = binary ? reroll_value(f, LLVMGetOperand(instruction, 1)) : NULL;
  bool by_constant = poly_is_constant(y);
  int64_t constant = by_constant ? poly_constant_term(y) : 0;
  switch (opcode) {
  case LLVMAdd: return poly_add(a, x, y);
  case LLVMOr: return LLVMGetIsDisjoint(instruction) ? poly_add(a, x, y) : NULL;
  case LLVMSub: return poly_subtract(a, x, y);
  case LLVMXor: return constant == -1 ? poly_subtract(a, y, x) : NULL;
  case LLVMMul: return poly_multiply(a, x, y);
  case LLVMShl:
    if (!by_constant || constant < 0 || constant >= width) return NULL;
    return poly_multiply(a, x, poly_constant(a, width, (int64_t)(1ULL << constant)));
  case LLVMAnd: return by_constant && x ? apply_mask(f, instruction, x, constant) : NULL;
  case LLVMLShr:
    if (!x || x != poly_resize(a, f->proof->trips, width) || x->width < reroll_width(f->proof->pair->trips) ||
        constant != __builtin_ctzll(f->proof->pair->factor))
      return NULL;
    return poly_resize(a, f->proof->quotient, width);
  case LLVMTrunc: return poly_resize(a, x, width);
  case LLVMZExt:
  case LLVMSExt: return extend(f, instruction, x, opcode == LLVMSExt);
  default: return NULL;
  }
}

static const polynomial *evaluate(frame *f, LLVMValueRef value) {
  if (LLVMIsAConstantInt(value) && is_narrow_integer(value))
    return poly_constant(&f->proof->algebra, reroll_width(value), LLVMConstIntGetSExtValue(value));
  bool computed = LLVMIsAInstruction(value) && !LLVMIsAPHINode(value) && is_pure(value),
       before = is_before_loops(f, value);
  if (computed && f->proof->depth < DEEPEST_INPUT) {
    f->proof->depth++;
    const polynomial *x = interpret(f, value);
    if (!x && (!before || reroll_is_index(value))) x = uninterpreted(f, value, NULL);
    f->proof->depth--;
    if (x) return x;
  }
  return before ? atom_for(f, value, (uintptr_t[]){(uintptr_t)value}, 1, false) : NULL;
}

const polynomial *reroll_value(frame *f, LLVMValueRef value) {
  if (f->outer && (!LLVMIsAInstruction(value) || LLVMGetInstructionParent(value) != f->loop)) f = f->outer;
  static const polynomial not_known;
  const polynomial *x = ir_map_get(f->values, value);
  if (!x) {
    x = evaluate(f, value);
    ir_map_put(&f->values, value, (void *)(x ? x : &not_known));
  }
  return x == &not_known ? NULL : x;
}

void reroll_execute(frame *f, LLVMBasicBlockRef block) {
  IR_EACH (instruction, LLVMGetFirstInstruction(block), LLVMGetNextInstruction) {
    if (is_pure(instruction) || !f->memory) continue;
    bool reads = LLVMIsALoadInst(instruction) && !LLVMGetVolatile(instruction) && !LLVMIsAtomic(instruction);
    const polynomial *result =
        uninterpreted(f, instruction, reads && ir_is_invariant(instruction) ? NULL : f->memory);
    ir_map_put(&f->values, instruction, (void *)result);
    if (!reads || !result) f->memory = result;
  }
}
