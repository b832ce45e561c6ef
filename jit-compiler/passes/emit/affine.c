/* isl's functions and sets as IR. Each is read into plain numbers once, because a patch asks for it in every
 * cell. */
#include "analysis/formulas.h"
#include "passes/emit/arithmetic.h"

#include <stdlib.h>

/* Small powers of two come from block and element sizes, which do not change with the problem. */
static integer factor(emitter *e, int64_t value, bool fixed) {
  return fixed || (llabs(value) <= MOST_THREADS && !(llabs(value) & (llabs(value) - 1))) ? literal(e, value)
                                                                                         : size_of(e, value);
}

static integer checked(integer it) {
  if (it.bound >= UNBOUNDED) refuse("its indices are too large");
  return it;
}

static integer emit_sum(emitter *e, const formula *it, const integer *point, bool fixed);

static integer emit_terms(emitter *e, const formula *it, int sign, const integer *point, bool fixed) {
  integer total = literal(e, 0);
  EACH (t, it->terms) {
    integer multiplicand = t->inner               ? emit_sum(e, t->inner, point, fixed)
                           : t->dimension == TURN ? e->turn
                                                  : point[t->dimension];
    total = plus(e, total, times(e, multiplicand, factor(e, sign * t->coefficient, fixed)));
  }
  return checked(total);
}

static integer emit_sum(emitter *e, const formula *it, const integer *point, bool fixed) {
  integer terms = emit_terms(e, it, 1, point, fixed),
          numerator = checked(plus(e, terms, fixed ? literal(e, it->constant) : size_of(e, it->constant)));
  return it->denominator == 1 ? numerator : floor_divided(e, numerator, factor(e, it->denominator, fixed));
}

static bool is_known(const formula *it, const integer *point) {
  EACH (t, it->terms)
    if (t->inner ? !is_known(t->inner, point)
                 : t->dimension == TURN || !LLVMIsAConstantInt(point[t->dimension].value))
      return false;
  return true;
}

static LLVMValueRef emit_condition(emitter *e, const constraint *it, const integer *point, bool fixed) {
  /* Written as `x < size` rather than `-x >= 1 - size`, so that the bound is the size itself. */
  int sign = it->sum.terms.count && it->sum.terms.at->coefficient < 0 ? -1 : 1;
  int64_t bound = -sign * it->sum.constant + (sign < 0 && !it->equality);
  integer terms = emit_terms(e, &it->sum, sign, point, fixed);
  return compare(e,
                 it->equality ? LLVMIntEQ
                 : sign > 0   ? LLVMIntSGE
                              : LLVMIntSLT,
                 terms, checked(fixed ? literal(e, bound) : size_of(e, bound)));
}

static LLVMValueRef emit_set(emitter *e, isl_set *set, const integer *point, bool fixed) {
  LLVMValueRef any = NULL;
  clause_list parts = REMEMBERED(read_set(set), (intptr_t)set);
  EACH (one, parts) {
    /* In an unrolled loop, the counters alone rule most parts out. */
    bool possible = true;
    EACH (it, *one)
      possible = possible && !(is_known(&it->sum, point) && LLVMIsNull(emit_condition(e, it, point, true)));
    if (!possible) continue;
    LLVMValueRef all = NULL;
    EACH (it, *one)
      if (!is_known(&it->sum, point)) all = both(e, all, emit_condition(e, it, point, fixed));
    if (!all) return NULL;
    any = any ? LLVMBuildOr(e->ir.b, any, all, "") : all;
  }
  return any ? any : LLVMConstNull(int_type(e, 1));
}

LLVMValueRef emit_membership(emitter *e, isl_set *set, const integer *point) {
  return emit_set(e, set, point, false);
}

static integer emit_affine(emitter *e, isl_aff *affine, const integer *point, bool fixed) {
  formula it = REMEMBERED(read_formula(affine), (intptr_t)affine);
  return emit_sum(e, &it, point, fixed);
}

integer emit_function(emitter *e, isl_pw_aff *function, const integer *point, bool fixed) {
  function_piece_list pieces = REMEMBERED(pieces_of_function(function), (intptr_t)function);
  integer result = literal(e, 0);
  EACH (one, pieces) {
    integer value = emit_affine(e, one->value, point, fixed);
    LLVMValueRef applies = one == pieces.at ? NULL : emit_set(e, one->where, point, fixed);
    if (applies) {
      value.bound = MAX(value.bound, result.bound);
      LLVMValueRef chosen = as_type(e, value, type_for(e, value.bound));
      value.value =
          LLVMBuildSelect(e->ir.b, applies, chosen, as_type(e, result, type_for(e, value.bound)), "");
    }
    result = value;
  }
  return result;
}
