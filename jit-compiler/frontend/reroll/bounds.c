/* The conditions under which a proof of rerolling holds, which the kernel tests before its loops.
 *
 * An index must not wrap in any trip. It is linear in the remainder r, in the trips J that the unrolled loop
 * has done and in those, u, of the single loop. With T trips in all, these lie in the convex hull of the four
 * points (r, J, u) = (0, 0, 0), (0, T, 0), (T, 0, 0) and (T, 0, T), so it is enough to bound the index there.
 * Bounds on T and on the slopes keep that arithmetic itself from wrapping. */
#include "frontend/reroll/reroll.h"

enum { WIDEST_RANGE = 62 };

bool reroll_require(proof *p, const polynomial *value, int64_t low, int64_t high) {
  algebra *a = &p->algebra;
  value = poly_resize(a, value, 64);
  if (!poly_is_computable(a, value)) return false;
  int64_t constant = poly_constant_term(value);
  if (poly_is_constant(value)) return low <= constant && constant <= high;
  if (constant < -(int64_t)UINT32_MAX || constant > UINT32_MAX) return false;
  bound added = {.value = poly_subtract(a, value, poly_constant(a, 64, constant)),
                 .low = low - constant,
                 .high = high - constant};
  EACH (known, p->bounds) {
    if (known->value != added.value) continue;
    known->low = MAX(known->low, added.low), known->high = MIN(known->high, added.high);
    return true;
  }
  PUSH(p->bounds, added);
  return true;
}

bool reroll_require_no_wrap(proof *p, const polynomial *value, bool is_signed) {
  if (!value) return false;
  algebra *a = &p->algebra;
  int64_t half = (int64_t)1 << (MIN(value->width, WIDEST_RANGE) - 1);
  int64_t low = is_signed ? -half : 0, high = low + 2 * half - 1;
  const polynomial *symbols[] = {p->remainder_symbol, p->trip_symbols[0], p->trip_symbols[1]}, *slopes[3];
  const polynomial *start = poly_resize(a, value, 64);
  for (size_t i = 0; i < KF_COUNT(symbols); i++) {
    slopes[i] = poly_slope(a, start, symbols[i]);
    start = poly_without(a, start, symbols[i]);
  }
  const polynomial *per_trip = poly_divide(a, slopes[1], p->pair->factor);
  if (per_trip) slopes[1] = per_trip;
  for (size_t i = 0; i < KF_COUNT(symbols); i++) {
    /* The remainder has a value, and may not hide in another's slope. */
    if (!poly_is_computable(a, slopes[i]) || poly_without(a, slopes[i], symbols[0]) != slopes[i])
      return false;
  }
  if (!poly_is_computable(a, start)) return false;
  const polynomial *corners[] = {poly_constant(a, 64, 0), slopes[1], slopes[0],
                                 poly_add(a, slopes[0], slopes[2])};
  for (size_t i = 0; i < KF_COUNT(corners); i++)
    if (!reroll_require(p, corners[i], -MOST_TRIPS, MOST_TRIPS) ||
        !reroll_require(p, poly_add(a, start, poly_multiply(a, corners[i], p->trips)), low, high))
      return false;
  return true;
}
