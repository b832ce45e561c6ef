/* A set is read as a union of products, with a stripe along each axis. Two stripes are combined by trying
 * every coordinate, and the outcome must be a stripe again. So nothing here is more than enumeration.
 *
 * The subtle case is a stripe that is cut short at its ends. Its period is guessed from its longest run and
 * its first gap, and then every coordinate is compared with the guess. */
#include "analysis/stripes.h"

#include "analysis/formulas.h"
#include "analysis/region.h"

enum { LONGEST_AXIS = 1 << 16, MOST_PRODUCTS = 16, COORDINATES_PER_WORK = 64 };

/* The coordinates within `span` that lie less than `width` past `phase`, modulo `period`. */
typedef struct stripe {
  interval span;
  int64_t phase, width, period;
} stripe;

typedef struct product {
  stripe along[CELL_AND_INNER];
} product;

/* A count of -1 says that the set has no such form. */
typedef LIST(product) product_list;
static const product_list IRREGULAR = {.count = -1};

static bool is_in(const stripe *it, int64_t at) {
  return it->span.low <= at && at < it->span.high && (at - it->phase) % it->period < it->width;
}

/* `members` has a flag for each coordinate of `span`. Equal sets give equal stripes. A period of 0 is a
 * failure. */
static stripe find_stripe(const bool *members, interval span) {
  int64_t first = 0, end = interval_size(span), second_start = 0, runs = 0, width = 0, gap = 0;
  scope_count_work(end / COORDINATES_PER_WORK);
  while (first < end && !members[first]) first++;
  while (first < end && !members[end - 1]) end--;
  for (int64_t at = first, length = 0; at < end; at++) {
    if (members[at] && !length && ++runs == 2) second_start = at;
    gap += runs == 1 && !members[at];
    length = members[at] ? length + 1 : 0;
    width = MAX(width, length);
  }
  if (runs <= 1)
    return (stripe){.span = {runs * (span.low + first), runs * (span.low + end)}, .width = 1, .period = 1};
  stripe it = {.span = {span.low + first, span.low + end}, .width = width, .period = width + gap};
  it.phase = span.low + second_start - it.period;
  for (int64_t at = first; at < end; at++)
    if (members[at] != is_in(&it, span.low + at)) return (stripe){0};
  return it;
}

static stripe find_combination(const stripe *a, set_operation operation, const stripe *b) {
  interval span = operation == UNION ? interval_hull(a->span, b->span) : a->span;
  if (interval_size(span) > LONGEST_AXIS) return (stripe){0};
  bool *members = scope_resize(NULL, interval_size(span) + 1);
  for (int64_t at = span.low; at < span.high; at++)
    members[at - span.low] = operation == UNION ? is_in(a, at) || is_in(b, at)
                                                : is_in(a, at) && is_in(b, at) == (operation == INTERSECTION);
  stripe it = find_stripe(members, span);
  scope_free(members);
  return it;
}

#define STRIPE_KEY(it) (it)->span.low, (it)->span.high, (it)->phase, (it)->width, (it)->period

static stripe combined(const stripe *a, set_operation operation, const stripe *b) {
  return REMEMBERED(find_combination(a, operation, b), STRIPE_KEY(a), operation, STRIPE_KEY(b));
}

static bool is_empty(const stripe *it) { return it->period && !interval_size(it->span); }

/* From and to isl. */

static stripe read_stripe(clause where, int axis) {
  interval span = span_along(where, axis);
  if (span.low < -LONGEST_AXIS || span.high > LONGEST_AXIS) return (stripe){0};
  bool *members = scope_resize(NULL, interval_size(span) + 1);
  for (int64_t at = span.low; at < span.high; at++) members[at - span.low] = admits(where, axis, at);
  stripe it = find_stripe(members, span);
  scope_free(members);
  return it;
}

static product_list read_products(isl_set *cells) {
  product_list products = {0};
  clause_list clauses = read_set(cells);
  EACH (where, clauses) {
    if (!is_separable(*where) || clauses.count > MOST_PRODUCTS) return IRREGULAR;
    product it;
    bool has_cells = true;
    for (int axis = 0; axis < CELL_AND_INNER; axis++) {
      it.along[axis] = read_stripe(*where, axis);
      if (!it.along[axis].period) return IRREGULAR;
      has_cells &= !is_empty(&it.along[axis]);
    }
    if (has_cells) PUSH(products, it);
  }
  return products;
}

static product_list products_of(isl_set *cells, const product_list *known) {
  return REMEMBERED(known ? *known : read_products(cells), (intptr_t)cells);
}

static isl_set *new_product(const product *it) {
  isl_set *cells = set_universe(CELL_AND_INNER);
  for (int axis = 0; axis < CELL_AND_INNER; axis++) {
    const stripe *along = &it->along[axis];
    cells = set_within(cells, axis, along->span);
    if (along->period == 1) continue;
    isl_pw_aff *moved = function_shift(function_variable(CELL_AND_INNER, axis), -along->phase);
    cells = set_and(cells, function_within(KEEP(isl_pw_aff_mod_val(COPY(moved), isl_number(along->period))),
                                           (interval){0, along->width}));
  }
  return cells;
}

static isl_set *set_of(product_list products) {
  isl_set *cells = NULL;
  EACH (it, products) {
    void **one = memo_slot(__func__, (const int64_t *)it, sizeof *it / sizeof(int64_t));
    if (!*one) *one = new_product(it);
    cells = cells ? ISL2(set_union, cells, (isl_set *)*one) : *one;
  }
  if (cells) products_of(cells, &products);
  return cells;
}

/* Products. Each function returns false if a stripe does not stay one. */

/* Joins two that differ along one axis at most. */
static void add_product(product_list *to, product it) {
  EACH (other, *to) {
    int differing = 0, axis = 0;
    for (int a = 0; a < CELL_AND_INNER; a++)
      if (memcmp(&it.along[a], &other->along[a], sizeof(stripe)) != 0) differing++, axis = a;
    stripe both = differing <= 1 ? combined(&it.along[axis], UNION, &other->along[axis]) : (stripe){0};
    if (!both.period) continue;
    it.along[axis] = both;
    *other = POP(*to);
    add_product(to, it);
    return;
  }
  PUSH(*to, it);
}

static bool find_common(const product *a, const product *b, product *common, bool *meet) {
  bool is_regular = true;
  *meet = true;
  for (int axis = 0; axis < CELL_AND_INNER; axis++) {
    common->along[axis] = combined(&a->along[axis], INTERSECTION, &b->along[axis]);
    is_regular &= common->along[axis].period > 0;
    *meet &= !is_empty(&common->along[axis]);
  }
  return is_regular || !*meet;
}

static bool add_remainder(product_list *to, product it, const product *taken) {
  product common;
  bool meet = false;
  if (!find_common(&it, taken, &common, &meet)) return false;
  if (!meet) add_product(to, it);
  for (int axis = CELL_AND_INNER; meet && axis--;) {
    it.along[axis] = combined(&it.along[axis], DIFFERENCE, &taken->along[axis]);
    if (!it.along[axis].period) return false;
    if (!is_empty(&it.along[axis])) add_product(to, it);
    it.along[axis] = common.along[axis];
  }
  return true;
}

static product_list difference(product_list left, product_list taken) {
  EACH (one, taken) {
    product_list rest = {0};
    EACH (it, left)
      if (!add_remainder(&rest, *it, one) || rest.count > MOST_PRODUCTS) return IRREGULAR;
    left = rest;
  }
  return left;
}

static product_list combine_products(product_list a, set_operation operation, product_list b) {
  if (operation == DIFFERENCE) return difference(a, b);
  product_list result = {0};
  EACH (one, a) {
    if (operation == UNION) add_product(&result, *one);
    EACH (other, b) {
      product common;
      bool meet = false;
      if (operation == INTERSECTION && !find_common(one, other, &common, &meet)) return IRREGULAR;
      if (meet) add_product(&result, common);
    }
  }
  EACH (other, b)
    if (operation == UNION) add_product(&result, *other);
  return result;
}

static bool is_of_cells(isl_set *set) { return isl_set_dim(set, isl_dim_set) == CELL_AND_INNER; }

bool combine_stripes(isl_set *a, set_operation operation, isl_set *b, isl_set **result) {
  if (!is_of_cells(a) || !(holds(isl_set_involves_locals(a)) || holds(isl_set_involves_locals(b))))
    return false;
  product_list first = products_of(a, NULL), second = first.count < 0 ? IRREGULAR : products_of(b, NULL),
               products = second.count < 0 ? IRREGULAR : combine_products(first, operation, second);
  if (products.count >= 0) *result = set_of(products);
  return products.count >= 0;
}

isl_set *as_stripes(isl_set *cells) {
  product_list products =
      is_of_cells(cells) && holds(isl_set_involves_locals(cells)) ? products_of(cells, NULL) : IRREGULAR;
  return products.count > 0 ? set_of(products) : cells;
}
