/* Rebuilds every address as getelementptr on a generic pointer, through casts between address spaces and
 * through the integer arithmetic in which PTX computes addresses.
 *
 * A sum becomes an offset from a pointer only if just one of its terms comes from a pointer. `p + (q - p)`
 * points into q, and to call it an offset from p would let LLVM assume that it does not. */
#include "frontend/frontend.h"

typedef struct recovery {
  ir_builder e;
  LLVMValueRef function;
  ir_map *from_pointer; /* integers of which a pointer is a term */
  ir_map *generic;      /* by value and address space */
} recovery;

static bool is_sum(LLVMValueRef value) {
  return ir_opcode(value) == LLVMAdd || (ir_opcode(value) == LLVMOr && LLVMGetIsDisjoint(value));
}

void kfjit_spread_over_sums(LLVMValueRef function, ir_map **set) {
  for (bool grew = true; grew;) {
    grew = false;
    IR_EACH_INSTRUCTION (value, function) {
      LLVMOpcode opcode = ir_opcode(value);
      if (!is_sum(value) && opcode != LLVMSub && opcode != LLVMPHI && opcode != LLVMSelect &&
          opcode != LLVMTrunc && opcode != LLVMZExt)
        continue;
      for (int i = 0; i < LLVMGetNumOperands(value) && !ir_map_get(*set, value); i++)
        if (ir_map_get(*set, LLVMGetOperand(value, i))) ir_map_put(set, value, value), grew = true;
    }
  }
}

static LLVMValueRef to_generic(recovery *r, LLVMValueRef value, unsigned space);

static LLVMValueRef from_pointer(recovery *r, LLVMValueRef pointer) {
  return to_generic(r, pointer, ir_space(pointer));
}

/* Global addresses are generic addresses as they stand. */
static unsigned numbering(unsigned space) { return space == IR_GLOBAL ? IR_GENERIC : space; }

/* Whether the integer is wide enough for any address in the space. */
static bool holds_address(LLVMValueRef integer, unsigned space) {
  return LLVMGetIntTypeWidth(LLVMTypeOf(integer)) >= (numbering(space) == IR_GENERIC ? 64 : 32);
}

static LLVMValueRef rebuild_sum(recovery *r, LLVMValueRef sum, unsigned space) {
  bool left = ir_map_get(r->from_pointer, LLVMGetOperand(sum, 0));
  bool right = ir_map_get(r->from_pointer, LLVMGetOperand(sum, 1));
  if (left == right || (right && ir_opcode(sum) == LLVMSub)) return NULL;
  LLVMValueRef base = to_generic(r, LLVMGetOperand(sum, right), space), offset = LLVMGetOperand(sum, !right);
  ir_after(&r->e, r->function, sum);
  if (ir_opcode(sum) == LLVMSub) offset = LLVMBuildNeg(r->e.b, offset, "");
  return LLVMBuildGEP2(r->e.b, r->e.i8, base,
                       IR_VALUES(LLVMBuildIntCast2(r->e.b, offset, r->e.i64, true, "")), "");
}

static LLVMValueRef rebuild(recovery *r, LLVMValueRef value, unsigned space) {
  ir_builder *e = &r->e;
  LLVMValueRef first = ir_opcode(value) && LLVMGetNumOperands(value) ? LLVMGetOperand(value, 0) : NULL;
  if (ir_kind(value) == LLVMIntegerTypeKind &&
      (!ir_map_get(r->from_pointer, value) || !holds_address(value, space)))
    return NULL;
  switch (ir_opcode(value)) {
  case LLVMAddrSpaceCast: return from_pointer(r, first);
  case LLVMPtrToInt: return numbering(ir_space(first)) == numbering(space) ? from_pointer(r, first) : NULL;
  case LLVMIntToPtr:
  case LLVMTrunc:
  case LLVMZExt: return to_generic(r, first, space);
  case LLVMAdd:
  case LLVMOr:
  case LLVMSub: return rebuild_sum(r, value, space);
  case LLVMSelect: {
    LLVMValueRef yes = to_generic(r, LLVMGetOperand(value, 1), space);
    LLVMValueRef no = to_generic(r, LLVMGetOperand(value, 2), space);
    ir_after(e, r->function, value);
    return LLVMBuildSelect(e->b, first, yes, no, "");
  }
  case LLVMGetElementPtr: {
    LLVMValueRef base = from_pointer(r, first);
    value_list indices = {0};
    for (int i = 1; i < LLVMGetNumOperands(value); i++) PUSH(indices, LLVMGetOperand(value, i));
    ir_after(e, r->function, value);
    LLVMValueRef address =
        LLVMBuildGEPWithNoWrapFlags(e->b, LLVMGetGEPSourceElementType(value), base, indices.at, indices.count,
                                    "", LLVMGEPGetNoWrapFlags(value));
    return address;
  }
  default: return NULL;
  }
}

/* The generic pointer for `value`, a pointer or an integer that is an address in `space`. */
static LLVMValueRef to_generic(recovery *r, LLVMValueRef value, unsigned space) {
  ir_builder *e = &r->e;
  LLVMOpcode opcode = ir_opcode(value);
  if (LLVMTypeOf(value) == e->ptr && opcode != LLVMIntToPtr && opcode != LLVMAddrSpaceCast) return value;
  if (LLVMIsUndef(value)) return LLVMGetUndef(e->ptr);
  const uintptr_t key[] = {(uintptr_t)value, numbering(space)};
  LLVMValueRef result = ir_map_get_bytes(r->generic, key, sizeof key);
  if (result) return result;
  bool integer = ir_kind(value) == LLVMIntegerTypeKind;
  if (opcode == LLVMPHI &&
      (!integer || (ir_map_get(r->from_pointer, value) && holds_address(value, space)))) {
    ir_before(e, value);
    result = LLVMBuildPhi(e->b, e->ptr, "");
    ir_map_put_bytes(&r->generic, key, sizeof key, result);
    for (unsigned i = 0; i < LLVMCountIncoming(value); i++)
      LLVMAddIncoming(result, (LLVMValueRef[]){to_generic(r, LLVMGetIncomingValue(value, i), space)},
                      (LLVMBasicBlockRef[]){LLVMGetIncomingBlock(value, i)}, 1);
    return result;
  }
  result = rebuild(r, value, space);
  if (!result) {
    ir_after(e, r->function, value);
    if (integer)
      value = LLVMBuildIntToPtr(e->b, value, LLVMPointerTypeInContext(e->llvm, numbering(space)), "");
    result = LLVMBuildPointerCast(e->b, value, e->ptr, "");
  }
  ir_map_put_bytes(&r->generic, key, sizeof key, result);
  return result;
}

static void recover(recovery *r) {
  ir_expand_constants(&r->e, r->function);
  value_list work = {0};
  IR_EACH_INSTRUCTION (instruction, r->function) {
    LLVMOpcode opcode = ir_opcode(instruction);
    if (opcode == LLVMPtrToInt && ir_kind(instruction) == LLVMIntegerTypeKind)
      ir_map_put(&r->from_pointer, instruction, instruction);
    if (ir_address_operand(instruction) >= 0 ||
        ((opcode == LLVMIntToPtr || opcode == LLVMAddrSpaceCast) && LLVMTypeOf(instruction) == r->e.ptr))
      PUSH(work, instruction);
  }
  kfjit_spread_over_sums(r->function, &r->from_pointer);
  for (int i = 0; i < work.count; i++) {
    int operand = ir_address_operand(work.at[i]);
    if (operand >= 0)
      LLVMSetOperand(work.at[i], operand, from_pointer(r, LLVMGetOperand(work.at[i], operand)));
    else
      LLVMReplaceAllUsesWith(work.at[i], from_pointer(r, work.at[i]));
  }
  ir_map_free(&r->from_pointer);
  ir_map_free(&r->generic);
}

kf_status kfjit_recover_pointers(kfjit *jit, LLVMModuleRef ir) {
  (void)jit;
  recovery r = {.e = ir_builder_create(ir)};
  IR_EACH_FUNCTION (function, ir) {
    r.function = function;
    recover(&r);
  }
  return KF_OK;
}
