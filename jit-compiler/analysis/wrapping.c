/* Brings a value into its type's range, for an extension, a comparison or a division. The subtle case is a
 * loop, whose bounds are not known until its exit test has been evaluated. There the value is assumed not to
 * wrap; the first real wrap would happen at a point that the analysis still has right, so checking the
 * assumptions afterwards is sound. */
#include "analysis/values.h"

#include <math.h>

static isl_val *power_of_two(int exponent) { return isl_val_2exp(isl_number(exponent)); }

/* How far the function lies above the least value of the type. */
static isl_pw_aff *above_least(isl_pw_aff *function, int width, bool is_signed) {
  return is_signed ? KEEP(isl_pw_aff_add_constant_val(COPY(function), power_of_two(width - 1))) : function;
}

static isl_pw_aff *moved_by_window(isl_pw_aff *function, int width, int direction) {
  return KEEP(
      isl_pw_aff_add_constant_val(COPY(function), isl_val_mul(power_of_two(width), isl_number(direction))));
}

/* Where the function is below the type's range, for a direction of -1, or above it. */
static isl_set *beyond_type(isl_pw_aff *function, int width, bool is_signed, int direction) {
  isl_pw_aff *height = above_least(function, width, is_signed);
  if (direction > 0) return ISL1(pw_aff_nonneg_set, moved_by_window(height, width, -1));
  return ISL1(pw_aff_pos_set, function_scale(height, -1));
}

static bool fits_type(isl_pw_aff *function, int width, bool is_signed, isl_set *where) {
  return !where || (!sets_meet(where, beyond_type(function, width, is_signed, -1)) &&
                    !sets_meet(where, beyond_type(function, width, is_signed, 1)));
}

static isl_pw_aff *wrapped(isl_pw_aff *function, int width, bool is_signed, int wraps, isl_set *where) {
  if (wraps == 2) {
    isl_pw_aff *windows = isl_pw_aff_floor(isl_pw_aff_scale_down_val(
        isl_pw_aff_copy(above_least(function, width, is_signed)), power_of_two(width)));
    return KEEP(isl_pw_aff_sub(COPY(function), isl_pw_aff_scale_val(windows, power_of_two(width))));
  }
  isl_pw_aff *result = function;
  for (int direction = -1; wraps && direction <= 1; direction += 2) {
    isl_set *outside = beyond_type(function, width, is_signed, direction);
    if (!sets_meet(where, outside)) continue;
    isl_pw_aff *back = ISL2(pw_aff_intersect_domain, moved_by_window(function, width, -direction), outside);
    result = ISL2(pw_aff_union_add, ISL2(pw_aff_subtract_domain, result, outside), back);
  }
  return result;
}

value in_range(evaluator *e, int n, int operand, value v, bool is_signed) {
  const node *user = node_at(e, n);
  int width = width_of(LLVMGetOperand(user->value, operand)), source = user->operands.at[operand];
  double least = is_signed ? -ldexp(1, width - 1) : 0, most = least + ldexp(1, width) - 1;
  if (!v.function || (v.low >= fmax(least, -0x1p52) && v.high <= fmin(most, 0x1p52))) return v;
  isl_set *where = e->summary->blocks[user->block].reached;
  if (!where) return UNKNOWN_VALUE;
  int wraps = 0;
  isl_pw_aff *function = v.function;
  if (source >= 0 && holds(isl_pw_aff_involves_dims(function, isl_dim_in, AXES, COUNTERS))) {
    wraps = e->wraps[source][is_signed];
    function = wrapped(function, width, is_signed, wraps, where);
    if (wraps < 2)
      PUSH(e->assumptions, (assumption){.function = function,
                                        .width = width,
                                        .block = user->block,
                                        .is_signed = is_signed,
                                        .wraps = &e->wraps[source][is_signed]});
  } else {
    while (wraps < 2 && !fits_type(function, width, is_signed, where))
      function = wrapped(v.function, width, is_signed, ++wraps, where);
    /* A hash wraps thousands of times, and isl would only choke on it. */
    if (wraps == 2 && width >= 32 && v.high - v.low > ldexp(64, width)) return UNKNOWN_VALUE;
  }
  return wraps ? (value){.function = function, .low = least, .high = most}
               : (value){.function = function, .low = fmax(v.low, least), .high = fmin(v.high, most)};
}

bool assumptions_hold(evaluator *e) {
  LIST(assumption) broken = {0};
  EACH (a, e->assumptions)
    if (!fits_type(a->function, a->width, a->is_signed, e->summary->blocks[a->block].reached))
      PUSH(broken, *a);
  EACH (a, broken) {
    bool repeated = false;
    for (assumption *earlier = broken.at; earlier < a; earlier++) repeated |= earlier->wraps == a->wraps;
    *a->wraps += !repeated;
  }
  return !broken.count;
}
