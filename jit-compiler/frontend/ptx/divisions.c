/* Undoes what nvcc does to divisions, so that analysis can find coordinates in an index. The back end does it
 * again afterwards. A pattern is replaced only if it equals the division for every dividend. */
#include "frontend/ptx/reader.h"

typedef __int128 wide;

static unsigned width_of(LLVMValueRef value) { return LLVMGetIntTypeWidth(LLVMTypeOf(value)); }

/* Operand `index` if `value` is that operation, and otherwise NULL, which matches nothing further. */
static LLVMValueRef operand(LLVMValueRef value, LLVMOpcode opcode, unsigned index) {
  return value && ir_opcode(value) == opcode ? LLVMGetOperand(value, index) : NULL;
}

/* The constant amount of a shift, or 0. */
static unsigned amount(LLVMValueRef value, LLVMOpcode opcode) {
  LLVMValueRef by = operand(value, opcode, 1);
  if (!by || !LLVMIsAConstantInt(by)) return 0;
  return LLVMConstIntGetZExtValue(by) < width_of(value) ? LLVMConstIntGetZExtValue(by) : 0;
}

/* floor(x * factor / 2^shift), with nothing lost to wrapping. */
typedef struct scaled {
  LLVMValueRef x; /* NULL for no match */
  wide factor;
  unsigned shift;
} scaled;

static scaled match_product(LLVMValueRef product, bool is_signed) {
  LLVMValueRef x = operand(operand(product, LLVMMul, 0), is_signed ? LLVMSExt : LLVMZExt, 0),
               by = operand(product, LLVMMul, 1);
  if (!x || !LLVMIsAConstantInt(by) || width_of(x) > 64) return (scaled){0};
  uint64_t low = LLVMConstIntGetZExtValue(
      width_of(by) > 64 ? LLVMConstTrunc(by, LLVMInt64TypeInContext(LLVMGetValueContext(by))) : by);
  if (LLVMConstInt(LLVMTypeOf(by), low, is_signed) != by) return (scaled){0};
  unsigned unused = width_of(by) < 64 ? 64 - width_of(by) : 0;
  return (scaled){x, is_signed ? (wide)((int64_t)(low << unused) >> unused) : low, 0};
}

enum { LONGEST_MATCH = 8, LARGEST_SHIFT = 120 };

static scaled match(LLVMValueRef value, bool is_signed, int depth) {
  scaled s = {0};
  if (!value || depth > LONGEST_MATCH) return s;
  LLVMOpcode shift = is_signed ? LLVMAShr : LLVMLShr;
  LLVMValueRef whole = operand(value, LLVMTrunc, 0);
  if (amount(value, shift)) {
    s = match(operand(value, shift, 0), is_signed, depth + 1), s.shift += amount(value, shift);
  } else if (amount(whole, LLVMLShr) && amount(whole, LLVMLShr) + width_of(value) <= width_of(whole)) {
    s = match(operand(whole, LLVMLShr, 0), is_signed, depth + 1), s.shift += amount(whole, LLVMLShr);
  } else if (whole) {
    s = match(whole, is_signed, depth + 1);
  } else if (ir_opcode(value) != LLVMAdd) {
    s = match_product(value, is_signed);
  } else {
    /* A factor one bit too wide is applied as t + x, or as (x - t) / 2 + t. */
    for (unsigned i = 0; i < 2 && !s.x; i++) {
      LLVMValueRef t = LLVMGetOperand(value, i), other = LLVMGetOperand(value, !i),
                   difference = operand(other, LLVMLShr, 0);
      s = match(t, is_signed, depth + 1);
      bool halved = !is_signed && s.x && amount(other, LLVMLShr) == 1 &&
                    operand(difference, LLVMSub, 0) == s.x && operand(difference, LLVMSub, 1) == t &&
                    s.factor >> s.shift == 0;
      if (other != s.x && !halved) s = (scaled){0};
      s.factor += (wide)1 << s.shift;
      s.shift += halved;
    }
  }
  if (!s.x || s.shift > LARGEST_SHIFT) return (scaled){0};
  int room = (int)(s.shift + width_of(value)) - (int)width_of(s.x);
  return room > LARGEST_SHIFT || (room >= 0 && (s.factor < 0 ? -s.factor : s.factor) >> room == 0)
             ? s
             : (scaled){0};
}

/* The factor is the reciprocal rounded up, and the excess must stay too small to reach the next integer. */
static LLVMValueRef build_quotient(ir_builder *e, scaled s, bool is_signed, LLVMTypeRef type) {
  if (!s.x || s.factor <= 0) return NULL;
  unsigned bits = width_of(s.x) - is_signed;
  wide one = (wide)1 << s.shift, divisor = (one + s.factor - 1) / s.factor, excess = divisor * s.factor - one;
  if (divisor < 2 || divisor >> bits || excess <= 0 || excess > one >> bits) return NULL;
  LLVMValueRef quotient =
      LLVMBuildBinOp(e->b, is_signed ? LLVMSDiv : LLVMUDiv, s.x, ir_int(LLVMTypeOf(s.x), divisor), "");
  return LLVMBuildIntCast2(e->b, quotient, type, is_signed, "");
}

/* Whether `value` is 1 for a negative x and 0 otherwise. */
static bool is_sign_of(LLVMValueRef value, LLVMValueRef x) {
  if (ir_opcode(value) == LLVMTrunc) value = LLVMGetOperand(value, 0);
  if (!amount(value, LLVMLShr) || amount(value, LLVMLShr) != width_of(value) - 1) return false;
  scaled s = match(LLVMGetOperand(value, 0), true, 0);
  return LLVMGetOperand(value, 0) == x || (s.x == x && s.factor > 0);
}

static LLVMValueRef signed_quotient(ir_builder *e, LLVMValueRef sum) {
  for (unsigned i = 0; i < 2; i++) {
    scaled s = match(LLVMGetOperand(sum, i), true, 0);
    if (s.x && is_sign_of(LLVMGetOperand(sum, !i), s.x)) return build_quotient(e, s, true, LLVMTypeOf(sum));
  }
  return NULL;
}

/* x / 2^k, if `sum` is x with 2^k - 1 added where x is negative. */
static LLVMValueRef biased_quotient(ir_builder *e, LLVMValueRef sum, unsigned k) {
  for (unsigned i = 0; i < 2 && k && k + 1 < width_of(sum) && width_of(sum) <= 64; i++) {
    LLVMValueRef x = operand(sum, LLVMAdd, i), bias = operand(sum, LLVMAdd, !i),
                 signs = operand(bias, LLVMLShr, 0);
    if (amount(bias, LLVMLShr) == width_of(sum) - k &&
        ((k == 1 && signs == x) ||
         (operand(signs, LLVMAShr, 0) == x && amount(signs, LLVMAShr) == width_of(sum) - 1)))
      return LLVMBuildSDiv(e->b, x, ir_int(LLVMTypeOf(x), 1ULL << k), "");
  }
  return NULL;
}

static LLVMValueRef rounded_multiple(ir_builder *e, LLVMValueRef masked) {
  LLVMValueRef mask = LLVMGetOperand(masked, 1);
  uint64_t step =
      LLVMIsAConstantInt(mask) && width_of(mask) <= 64 ? -(uint64_t)LLVMConstIntGetSExtValue(mask) : 0;
  LLVMValueRef quotient = step && !(step & (step - 1))
                              ? biased_quotient(e, LLVMGetOperand(masked, 0), __builtin_ctzll(step))
                              : NULL;
  return quotient ? LLVMBuildMul(e->b, quotient, ir_int(LLVMTypeOf(mask), step), "") : NULL;
}

typedef struct division {
  LLVMValueRef a, b;
  bool is_signed, remainder;
  bool spelled_out; /* a remainder that is a - a / b * b, and so is a if b is zero */
} division;

static division match_division(LLVMValueRef value) {
  LLVMOpcode opcode = value ? kfjit_division_opcode(value) : 0;
  if (opcode)
    return (division){LLVMGetOperand(value, 0), LLVMGetOperand(value, 1),
                      opcode == LLVMSDiv || opcode == LLVMSRem, opcode == LLVMURem || opcode == LLVMSRem};
  LLVMValueRef product = operand(value, LLVMSub, 1);
  for (unsigned i = 0; i < 2 && operand(product, LLVMMul, i); i++) {
    division d = match_division(operand(product, LLVMMul, i));
    if (d.a == LLVMGetOperand(value, 0) && d.b == operand(product, LLVMMul, !i) && !d.remainder)
      return (division){d.a, d.b, d.is_signed, true, true};
  }
  return (division){0};
}

/* Whether `block` is entered only when the high halves of a and b are zero. */
static bool needs_small_operands(ir_builder *e, LLVMBasicBlockRef block, division d) {
  LLVMUseRef edge = LLVMGetFirstUse(LLVMBasicBlockAsValue(block));
  LLVMValueRef branch = edge && !LLVMGetNextUse(edge) ? LLVMIsABranchInst(LLVMGetUser(edge)) : NULL;
  LLVMValueRef test = branch && LLVMIsConditional(branch) ? LLVMGetCondition(branch) : NULL;
  LLVMValueRef high = operand(test, LLVMICmp, 0), both = operand(high, LLVMAnd, 0);
  LLVMValueRef x = operand(both, LLVMOr, 0), y = operand(both, LLVMOr, 1);
  return ((x == d.a && y == d.b) || (x == d.b && y == d.a)) &&
         operand(high, LLVMAnd, 1) == ir_int(e->i64, ~0ULL << 32) &&
         operand(test, LLVMICmp, 1) == ir_int(e->i64, 0) &&
         LLVMGetICmpPredicate(test) == (LLVMGetSuccessor(branch, 0) == block ? LLVMIntEQ : LLVMIntNE);
}

static LLVMValueRef result_for_zero(ir_builder *e, division d, LLVMValueRef a, uint64_t all_bits) {
  return d.spelled_out ? a : ir_int(e->i64, all_bits);
}

/* A 64-bit division with a second path for 32-bit operands. The paths differ for a zero divisor. */
static LLVMValueRef bypassed_division(ir_builder *e, LLVMValueRef phi) {
  static const LLVMOpcode opcodes[2][2] = {{LLVMUDiv, LLVMSDiv}, {LLVMURem, LLVMSRem}};
  for (unsigned i = 0; i < 2 && LLVMCountIncoming(phi) == 2 && LLVMTypeOf(phi) == e->i64; i++) {
    LLVMValueRef slow_value = LLVMGetIncomingValue(phi, i);
    division slow = match_division(slow_value),
             fast = match_division(operand(LLVMGetIncomingValue(phi, !i), LLVMZExt, 0));
    if (!slow.a || !fast.a || fast.is_signed || fast.remainder != slow.remainder ||
        LLVMTypeOf(fast.a) != e->i32 || operand(fast.a, LLVMTrunc, 0) != slow.a ||
        operand(fast.b, LLVMTrunc, 0) != slow.b ||
        !needs_small_operands(e, LLVMGetIncomingBlock(phi, !i), slow))
      continue;
    ir_after(e, NULL, phi);
    LLVMValueRef small = LLVMBuildICmp(e->b, LLVMIntULE, slow.a, ir_int(e->i64, UINT32_MAX), "");
    LLVMValueRef by_zero = LLVMBuildSelect(e->b, small, result_for_zero(e, fast, slow.a, UINT32_MAX),
                                           result_for_zero(e, slow, slow.a, UINT64_MAX), "");
    LLVMValueRef result = kfjit_build_division(e, opcodes[slow.remainder][slow.is_signed], slow.a, slow.b);
    return LLVMBuildSelect(e->b, LLVMBuildIsNull(e->b, slow.b, ""), by_zero, result, "");
  }
  return NULL;
}

static LLVMValueRef recover(ir_builder *e, LLVMValueRef value) {
  switch (ir_opcode(value)) {
  case LLVMLShr: return build_quotient(e, match(value, false, 0), false, LLVMTypeOf(value));
  case LLVMAShr: return biased_quotient(e, LLVMGetOperand(value, 0), amount(value, LLVMAShr));
  case LLVMAdd: return signed_quotient(e, value);
  case LLVMAnd: return rounded_multiple(e, value);
  case LLVMPHI: return bypassed_division(e, value);
  default: return NULL;
  }
}

/* From the end, so that the whole of a pattern is seen before its parts. */
void ptx_recover_divisions(ir_builder *e, LLVMValueRef function) {
  value_list values = {0};
  IR_EACH_INSTRUCTION (value, function)
    if (ir_kind(value) == LLVMIntegerTypeKind) PUSH(values, value);
  while (values.count) {
    LLVMValueRef value = POP(values);
    ir_before(e, value);
    LLVMValueRef plain = recover(e, value);
    if (plain) ir_replace(value, plain);
  }
}
