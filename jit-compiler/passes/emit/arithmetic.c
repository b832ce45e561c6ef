/* Index arithmetic as IR. Each operation is as narrow as the bounds on its
 * operands allow: 64-bit integers cost a GPU twice the registers and instructions. */
#include "passes/emit/arithmetic.h"

#include <stdlib.h>

LLVMTypeRef type_for(const emitter *e, int64_t bound) { return int_type(e, bound <= INT32_MAX ? 32 : 64); }

integer literal(const emitter *e, int64_t value) {
  return (integer){LLVMConstInt(type_for(e, llabs(value)), value, true), llabs(value)};
}

integer size_of(emitter *e, int64_t value) {
  if (llabs(value) <= 1) return literal(e, value);
  kfjit_word word = literal_word(value);
  return (integer){emit_argument(e, &word, 1, NULL, type_for(e, llabs(value))), llabs(value)};
}

LLVMValueRef as_type(emitter *e, integer a, LLVMTypeRef type) {
  return LLVMBuildIntCast2(e->ir.b, a.value, type, true, "");
}

static bool is_literal(integer a, int64_t value) {
  return LLVMIsAConstantInt(a.value) && LLVMConstIntGetSExtValue(a.value) == value;
}

typedef LLVMValueRef operation(LLVMBuilderRef, LLVMValueRef, LLVMValueRef, const char *);

static integer apply(emitter *e, operation *build, integer a, integer b, double bound) {
  int64_t limited = bound < (double)UNBOUNDED ? (int64_t)bound : UNBOUNDED;
  LLVMTypeRef type = type_for(e, MAX(limited, MAX(a.bound, b.bound)));
  LLVMValueRef left = as_type(e, a, type);
  return (integer){build(e->ir.b, left, as_type(e, b, type), ""), limited};
}

integer plus(emitter *e, integer a, integer b) {
  if (is_literal(a, 0) || is_literal(b, 0)) return is_literal(a, 0) ? b : a;
  return apply(e, LLVMBuildNSWAdd, a, b, (double)a.bound + (double)b.bound);
}

integer times(emitter *e, integer a, integer b) {
  if (is_literal(a, 1) || is_literal(b, 0)) return b;
  if (is_literal(b, 1) || is_literal(a, 0)) return a;
  return apply(e, LLVMBuildNSWMul, a, b, (double)a.bound * (double)b.bound);
}

/* A divisor is a literal or a size, so its bound is its value. */
integer divided(emitter *e, integer a, integer b) {
  return is_literal(b, 1) ? a : apply(e, LLVMBuildUDiv, a, b, (double)a.bound / (double)b.bound);
}
integer remainder_of(emitter *e, integer a, integer b) {
  return is_literal(b, 1) ? literal(e, 0) : apply(e, LLVMBuildURem, a, b, (double)b.bound - 1);
}

integer floor_divided(emitter *e, integer a, integer b) {
  if (LLVMIsAConstantInt(b.value) && !(b.bound & (b.bound - 1)) && a.bound >= b.bound)
    return b.bound == 1 ? a
                        : apply(e, LLVMBuildAShr, a, literal(e, __builtin_ctzll(b.bound)),
                                (double)a.bound / (double)b.bound + 1);
  /* floor(a / b) is ~(~a / b) for a negative a. */
  LLVMValueRef sign =
      LLVMBuildSExt(e->ir.b, compare(e, LLVMIntSLT, a, literal(e, 0)), LLVMTypeOf(a.value), "");
  integer quotient = divided(e, (integer){LLVMBuildXor(e->ir.b, a.value, sign, ""), a.bound}, b);
  return apply(e, LLVMBuildXor, quotient, (integer){sign, 1}, (double)quotient.bound + 1);
}

LLVMValueRef compare(emitter *e, LLVMIntPredicate predicate, integer a, integer b) {
  LLVMTypeRef type = type_for(e, MAX(a.bound, b.bound));
  LLVMValueRef left = as_type(e, a, type);
  return LLVMBuildICmp(e->ir.b, predicate, left, as_type(e, b, type), "");
}

LLVMValueRef both(emitter *e, LLVMValueRef a, LLVMValueRef b) {
  return a && b ? LLVMBuildAnd(e->ir.b, a, b, "") : a ? a : b;
}

LLVMValueRef within(emitter *e, integer a, integer low, integer high) {
  LLVMValueRef from_low = compare(e, LLVMIntSGE, a, low);
  return both(e, from_low, compare(e, LLVMIntSLT, a, high));
}

LLVMValueRef is_among(emitter *e, integer a, interval range) {
  integer low = size_of(e, range.low);
  return within(e, a, low, size_of(e, range.high));
}

void split_index(emitter *e, integer flat, const integer sides[AXES], integer coordinates[AXES]) {
  int last = AXES - 1;
  while (last && is_literal(sides[last], 1)) coordinates[last--] = literal(e, 0);
  for (int axis = 0; axis < last; axis++) {
    coordinates[axis] = remainder_of(e, flat, sides[axis]);
    flat = divided(e, flat, sides[axis]);
  }
  coordinates[last] = flat;
}
