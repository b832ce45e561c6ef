/* The least and greatest value of a function. Where each term and each constraint has one coordinate only, as
 * in a guarded index of blocks, threads and turns, they are sums of the extremes along each coordinate. Those
 * lie within a period of either end of its range, where every value is tried. The subtle case is a constraint
 * that divides, which may cut a period anywhere; the whole range is then tried. The rest go to isl. */
#include "analysis/formulas.h"

#include <stdlib.h>

enum { MOST_TRIED = 16384, VALUES_PER_WORK = 8 };
/* So that the sum over all coordinates does not overflow. */
static const int64_t MOST_EXTREME = UNBOUNDED / 16;

static int64_t common_period(int64_t a, int64_t b) {
  return MAX(a, b) > MOST_TRIED ? UNBOUNDED : a / common_divisor(a, b) * b;
}

/* Each time that its coordinate grows by this, the formula grows by the same amount. */
static int64_t period_of(const formula *it) {
  int64_t period = 1;
  EACH (t, it->terms)
    if (t->inner) period = common_period(period, period_of(t->inner));
  return MAX(period, it->denominator) > MOST_TRIED ? UNBOUNDED : period * it->denominator;
}

/* Returns whether it has added the extremes along the coordinate. */
static bool add_extremes(const formula *function, clause where, int dimension, interval limit,
                         int64_t extremes[2]) {
  formula own = {.denominator = 1};
  EACH (t, function->terms)
    if (dimension_of_term(t) == dimension) PUSH(own.terms, *t);
  int64_t period = period_of(&own);
  EACH (it, where)
    if (it->dimension == dimension) period = divides(&it->sum) ? UNBOUNDED : period;
  interval span = span_along(where, dimension);
  span = (interval){MAX(span.low, limit.low), MIN(span.high, limit.high)};
  if (!interval_covers((interval){-MOST_COORDINATE, MOST_COORDINATE}, span) ||
      MIN(period, interval_size(span)) > MOST_TRIED)
    return false;
  int64_t least = MOST_EXTREME, most = -MOST_EXTREME;
  period = MIN(period, interval_size(span));
  for (int64_t at = span.low; at < span.high;
       at = at + 1 == span.low + period ? MAX(at + 1, span.high - period) : at + 1)
    if (admits(where, dimension, at)) {
      int64_t value = formula_at(&own, at);
      least = MIN(least, value), most = MAX(most, value);
    }
  extremes[0] += least, extremes[1] += most;
  scope_count_work(period / VALUES_PER_WORK);
  return least <= most;
}

static bool add_bounds_directly(const function_piece *piece, const interval *limits, int count,
                                interval *bounds) {
  formula function = read_formula(piece->value);
  bool is_direct = function.denominator == 1 && llabs(function.constant) < MOST_EXTREME;
  EACH (t, function.terms) is_direct &= dimension_of_term(t) >= 0;
  if (!is_direct) return false;
  clause_list clauses = read_set(piece->where);
  EACH (where, clauses) {
    int64_t extremes[] = {function.constant, function.constant};
    if (!is_separable(*where)) return false;
    for (int d = 0; d < isl_set_dim(piece->where, isl_dim_set); d++)
      if (!add_extremes(&function, *where, d, d < count ? limits[d] : (interval){-UNBOUNDED, UNBOUNDED},
                        extremes))
        return false;
    *bounds = interval_hull(*bounds, (interval){extremes[0], extremes[1] + 1});
  }
  return true;
}

interval function_bounds(isl_pw_aff *function, const interval *limits, int count) {
  interval bounds = {0, 0};
  function_piece_list pieces = pieces_of_function(function);
  EACH (piece, pieces) {
    if (add_bounds_directly(piece, limits, count, &bounds)) continue;
    isl_pw_aff *own = KEEP(isl_pw_aff_alloc(COPY(piece->where), COPY(piece->value)));
    int64_t low = take_number(isl_pw_aff_min_val(COPY(own)));
    if (low != UNBOUNDED)
      bounds = interval_hull(bounds,
                             (interval){low, MIN(take_number(isl_pw_aff_max_val(COPY(own))) + 1, UNBOUNDED)});
  }
  return bounds;
}
