/* Hands each of isl's results to the scope at once, so that a refusal from any depth leaks nothing. */
#include "analysis/sets.h"

/* Every result passes through here, which also gives the next call a fresh allowance. */
static void check_result(bool succeeded) {
  if (!succeeded && isl_ctx_last_error(scope_isl()) == isl_error_alloc) require(kf_out_of_memory());
  scope_count_isl_work();
  if (!succeeded) refuse(TOO_INVOLVED);
}

#define DEFINE_KEEP(name, type)                                                                              \
  static void release_##name(void *object) { isl_##type##_free(object); }                                    \
  isl_##type *keep_##name(isl_##type *name) {                                                                \
    if (name) scope_defer(name, release_##name);                                                             \
    check_result(name);                                                                                      \
    return name;                                                                                             \
  }
DEFINE_KEEP(set, set)
DEFINE_KEEP(map, map)
DEFINE_KEEP(function, pw_aff)
DEFINE_KEEP(functions, pw_multi_aff)
DEFINE_KEEP(affine, aff)

bool holds(isl_bool answer) {
  check_result(answer != isl_bool_error);
  scope_poll();
  return answer;
}

isl_val *isl_number(int64_t value) { return isl_val_int_from_si(scope_isl(), value); }

int64_t take_number(isl_val *value) {
  value = isl_val_floor(value);
  if (!value) check_result(false);
  int64_t number = UNBOUNDED;
  if (isl_val_is_neginfty(value) || (isl_val_is_int(value) && isl_val_cmp_si(value, -UNBOUNDED) <= 0))
    number = -UNBOUNDED;
  else if (isl_val_is_int(value) && isl_val_cmp_si(value, UNBOUNDED) < 0)
    number = isl_val_get_num_si(value);
  isl_val_free(value);
  scope_count_isl_work();
  return number;
}
