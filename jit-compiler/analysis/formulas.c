/* Reads each coefficient times the denominator, and each division as a formula of its own. */
#include "analysis/formulas.h"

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
      PUSH(all, (constraint){.sum = read_formula(KEEP(affine)), .equality = equality});
    }
    PUSH(any, all);
  }
  return any;
}
