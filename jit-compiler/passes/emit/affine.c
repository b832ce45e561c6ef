/* isl's functions and sets as IR. Each is read into plain numbers once, because a patch asks for it in every
 * cell. */
#include "passes/emit/arithmetic.h"

#include <stdlib.h>

/* floor((the sum of the terms + constant) / denominator) */
typedef struct sum {
  LIST(struct term) terms;
  int64_t constant, denominator;
} sum;

/* The dimension that stands for the parameter `turn`. */
enum { TURN = -1 };

/* A multiple of a coordinate, or of another sum. */
typedef struct term {
  int64_t coefficient;
  int dimension;
  const sum *inner;
} term;

/* The sum is zero, or at least zero. */
typedef struct condition {
  sum sum;
  bool equality;
} condition;

typedef LIST(condition) conjunction;
typedef LIST(conjunction) disjunction;

typedef struct function_piece {
  isl_set *where;
  isl_aff *value;
} function_piece;

typedef LIST(function_piece) piece_list;

static sum read_sum(isl_aff *affine) {
  sum it = {.denominator = take_number(isl_aff_get_denominator_val(affine))};
  it.constant = take_number(isl_val_mul(isl_aff_get_constant_val(affine), isl_number(it.denominator)));
  static const enum isl_dim_type kinds[] = {isl_dim_param, isl_dim_in, isl_dim_div};
  for (size_t k = 0; k < KF_COUNT(kinds); k++)
    for (int i = 0; i < isl_aff_dim(affine, kinds[k]); i++) {
      int64_t coefficient = take_number(
          isl_val_mul(isl_aff_get_coefficient_val(affine, kinds[k], i), isl_number(it.denominator)));
      if (coefficient)
        PUSH(it.terms, (term){.coefficient = coefficient,
                              .dimension = kinds[k] == isl_dim_param ? TURN : i,
                              .inner = kinds[k] == isl_dim_div
                                           ? CLONE((sum[]){read_sum(KEEP(isl_aff_get_div(affine, i)))})
                                           : NULL});
    }
  return it;
}

static void release_basic_sets(void *list) { isl_basic_set_list_free(list); }
static void release_constraints(void *list) { isl_constraint_list_free(list); }

static disjunction read_set(isl_set *set) {
  disjunction any = {0};
  isl_basic_set_list *parts = isl_set_get_basic_set_list(ISL1(set_compute_divs, set));
  scope_defer(parts, release_basic_sets);
  for (int p = 0; holds(parts ? p < isl_basic_set_list_size(parts) : isl_bool_error); p++) {
    isl_basic_set *one = isl_basic_set_list_get_at(parts, p);
    isl_constraint_list *constraints = isl_basic_set_get_constraint_list(one);
    isl_basic_set_free(one);
    scope_defer(constraints, release_constraints);
    conjunction all = {0};
    for (int c = 0; holds(constraints ? c < isl_constraint_list_size(constraints) : isl_bool_error); c++) {
      isl_constraint *constraint = isl_constraint_list_get_at(constraints, c);
      bool equality = isl_constraint_is_equality(constraint) == isl_bool_true;
      isl_aff *affine = isl_constraint_get_aff(constraint);
      isl_constraint_free(constraint);
      PUSH(all, (condition){.sum = read_sum(KEEP(affine)), .equality = equality});
    }
    PUSH(any, all);
  }
  return any;
}

static isl_stat collect_piece(isl_set *where, isl_aff *value, void *context) {
  piece_list *pieces = context;
  pieces->at[pieces->count++] = (function_piece){where, value};
  return isl_stat_ok;
}

static piece_list read_function(isl_pw_aff *function) {
  piece_list pieces = {NEW(function_piece, isl_pw_aff_n_piece(function)), 0};
  isl_pw_aff_foreach_piece(function, collect_piece, &pieces);
  EACH (one, pieces) KEEP(one->where), KEEP(one->value);
  return pieces;
}

/* Small powers of two come from block and element sizes, which do not change with the problem. */
static integer factor(emitter *e, int64_t value, bool fixed) {
  return fixed || (llabs(value) <= MOST_THREADS && !(llabs(value) & (llabs(value) - 1))) ? literal(e, value)
                                                                                         : size_of(e, value);
}

static integer checked(integer it) {
  if (it.bound >= UNBOUNDED) refuse("its indices are too large");
  return it;
}

static integer emit_sum(emitter *e, const sum *it, const integer *point, bool fixed);

static integer emit_terms(emitter *e, const sum *it, int sign, const integer *point, bool fixed) {
  integer total = literal(e, 0);
  EACH (t, it->terms) {
    integer multiplicand = t->inner               ? emit_sum(e, t->inner, point, fixed)
                           : t->dimension == TURN ? e->turn
                                                  : point[t->dimension];
    total = plus(e, total, times(e, multiplicand, factor(e, sign * t->coefficient, fixed)));
  }
  return checked(total);
}

static integer emit_sum(emitter *e, const sum *it, const integer *point, bool fixed) {
  integer terms = emit_terms(e, it, 1, point, fixed),
          numerator = checked(plus(e, terms, fixed ? literal(e, it->constant) : size_of(e, it->constant)));
  return it->denominator == 1 ? numerator : floor_divided(e, numerator, factor(e, it->denominator, fixed));
}

static bool is_known(const sum *it, const integer *point) {
  EACH (t, it->terms)
    if (t->inner ? !is_known(t->inner, point)
                 : t->dimension == TURN || !LLVMIsAConstantInt(point[t->dimension].value))
      return false;
  return true;
}

static LLVMValueRef emit_condition(emitter *e, const condition *it, const integer *point, bool fixed) {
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
  disjunction parts = REMEMBERED(read_set(set), (intptr_t)set);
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
  sum it = REMEMBERED(read_sum(affine), (intptr_t)affine);
  return emit_sum(e, &it, point, fixed);
}

integer emit_function(emitter *e, isl_pw_aff *function, const integer *point, bool fixed) {
  piece_list pieces = REMEMBERED(read_function(function), (intptr_t)function);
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
