/* Reads each coefficient times the denominator, and each division as a formula of its own. */
#include "analysis/formulas.h"

#include <math.h>
#include <stdlib.h>

formula read_formula(isl_aff *affine) {
  formula it = {.denominator = take_number(isl_aff_get_denominator_val(affine))};
  it.constant = take_number(isl_val_mul(isl_aff_get_constant_val(affine), isl_number(it.denominator)));
  static const enum isl_dim_type kinds[] = {isl_dim_param, isl_dim_in, isl_dim_div};
  for (size_t k = 0; k < KF_COUNT(kinds); k++)
    for (int i = 0; i < isl_aff_dim(affine, kinds[k]); i++) {
      int64_t coefficient = take_number(
          isl_val_mul(isl_aff_get_coefficient_val(affine, kinds[k], i), isl_number(it.denominator)));
      if (coefficient)
        PUSH(it.terms,
             (term){.coefficient = coefficient,
                    .dimension = kinds[k] == isl_dim_param ? TURN : i,
                    .inner = kinds[k] == isl_dim_div
                                 ? CLONE((formula[]){read_formula(KEEP(isl_aff_get_div(affine, i)))})
                                 : NULL});
    }
  return it;
}

static void release_basic_sets(void *list) { isl_basic_set_list_free(list); }
static void release_constraints(void *list) { isl_constraint_list_free(list); }

clause_list read_set(isl_set *set) {
  clause_list any = {0};
  isl_basic_set_list *parts = isl_set_get_basic_set_list(ISL1(set_compute_divs, set));
  scope_defer(parts, release_basic_sets);
  for (int p = 0; holds(parts ? p < isl_basic_set_list_size(parts) : isl_bool_error); p++) {
    isl_basic_set *one = isl_basic_set_list_get_at(parts, p);
    isl_constraint_list *constraints = isl_basic_set_get_constraint_list(one);
    isl_basic_set_free(one);
    scope_defer(constraints, release_constraints);
    clause all = {0};
    for (int c = 0; holds(constraints ? c < isl_constraint_list_size(constraints) : isl_bool_error); c++) {
      isl_constraint *side = isl_constraint_list_get_at(constraints, c);
      bool equality = isl_constraint_is_equality(side) == isl_bool_true;
      isl_aff *affine = isl_constraint_get_aff(side);
      isl_constraint_free(side);
      formula sum = read_formula(KEEP(affine));
      PUSH(all, (constraint){.sum = sum, .equality = equality, .dimension = dimension_of(&sum)});
    }
    PUSH(any, all);
  }
  return any;
}

static double size_of_numerator(const formula *it);

static double size_of_term(const term *it) {
  return fabs((double)it->coefficient) *
         (it->inner ? size_of_numerator(it->inner) / (double)it->inner->denominator + 1 : MOST_COORDINATE);
}

static double size_of_numerator(const formula *it) {
  double size = fabs((double)it->constant);
  EACH (t, it->terms) size += size_of_term(t);
  return size;
}

static const double MOST_SIZE = 0x1p57;

int dimension_of_term(const term *it) {
  return size_of_term(it) > MOST_SIZE ? SEVERAL_DIMENSIONS
         : it->inner                  ? dimension_of(it->inner)
                                      : it->dimension;
}

int dimension_of(const formula *it) {
  int found = size_of_numerator(it) > MOST_SIZE ? SEVERAL_DIMENSIONS : NO_DIMENSION;
  EACH (t, it->terms) {
    int own = dimension_of_term(t);
    found = found == NO_DIMENSION || found == own ? own : SEVERAL_DIMENSIONS;
  }
  return found;
}

bool divides(const formula *it) {
  EACH (t, it->terms)
    if (t->inner) return true;
  return false;
}

int64_t formula_at(const formula *it, int64_t coordinate) {
  int64_t sum = it->constant;
  EACH (t, it->terms) sum += t->coefficient * (t->inner ? formula_at(t->inner, coordinate) : coordinate);
  return it->denominator == 1 ? sum : floor_divide(sum, it->denominator);
}

bool is_separable(clause where) {
  EACH (it, where)
    if (it->dimension < 0) return false;
  return true;
}

interval span_along(clause where, int dimension) {
  interval span = {-UNBOUNDED, UNBOUNDED};
  EACH (it, where) {
    if (it->dimension != dimension || divides(&it->sum)) continue;
    int64_t weight = it->sum.terms.at->coefficient, bound = weight > 0 ? -it->sum.constant : it->sum.constant;
    if (weight > 0 || it->equality) span.low = MAX(span.low, ceil_divide(bound, llabs(weight)));
    if (weight < 0 || it->equality) span.high = MIN(span.high, floor_divide(bound, llabs(weight)) + 1);
  }
  return span;
}

bool admits(clause where, int dimension, int64_t coordinate) {
  EACH (it, where) {
    int64_t side = it->dimension == dimension && divides(&it->sum) ? formula_at(&it->sum, coordinate) : 0;
    if (it->equality ? side != 0 : side < 0) return false;
  }
  return true;
}
