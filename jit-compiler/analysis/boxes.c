/* Evaluates a function's constraints and divisions over a box, by their least and greatest values. Where a
 * constraint holds on only a part of the box, or a quotient changes within it, the box is cut in two along
 * the axis that weighs most, and each half is tried again.
 *
 * The subtle case is a flat index. In (width * y + x) / width the whole multiples of the divisor come out of
 * the quotient first, and what is left is constant over a row. */
#include "analysis/boxes.h"

#include "analysis/formulas.h"
#include <stdlib.h>

/* A diagonal or a checkerboard would need a box for each row. */
enum { MOST_CUTS = 48 };
/* Within these, no sum of products overflows. */
static const int64_t MOST_WEIGHT = (int64_t)1 << 44, MOST_CELL = (int64_t)1 << 40;
__extension__ typedef __int128 wide;

/* A value, where all the constraints hold. */
typedef struct branch {
  clause constraints;
  formula value;
} branch;

typedef LIST(branch) branch_list;

static branch_list read_function(isl_pw_aff *function) {
  branch_list branches = {0};
  function_piece_list pieces = pieces_of_function(function);
  EACH (one, pieces) {
    clause_list clauses = read_set(one->where);
    formula value = read_formula(one->value);
    EACH (all, clauses) PUSH(branches, (branch){.constraints = *all, .value = value});
  }
  return branches;
}

/* How an evaluation over a box ended. */
typedef struct outcome {
  enum { DECIDED, EXCLUDED, TO_CUT, FAILED } kind;
  int axis;
  int64_t at; /* the first cell of the upper half */
} outcome;

typedef struct range {
  wide least, most;
} range;

static range range_on(const cell_box *it, linear function) {
  range found = {function.constant, function.constant};
  for (int axis = 0; axis < AXES; axis++) {
    wide low = (wide)function.weights[axis] * it->sides[axis].low,
         high = (wide)function.weights[axis] * (it->sides[axis].high - 1);
    found.least += MIN(low, high), found.most += MAX(low, high);
  }
  return found;
}

int64_t constant_on(const cell_box *it, linear function) {
  range values = range_on(it, function);
  return values.least == values.most && -UNBOUNDED < values.least && values.least < UNBOUNDED
             ? (int64_t)values.least
             : UNBOUNDED;
}

static wide floor_of(wide a, wide b) { return a / b - (a % b < 0); }

/* Cuts off cells that lie all below `threshold` or all at or above it, where the box has both kinds. */
static outcome cut_at(const cell_box *it, linear function, wide threshold) {
  int axis = -1;
  for (int a = 0; a < AXES; a++)
    if (interval_size(it->sides[a]) > 1 &&
        (axis < 0 || llabs(function.weights[a]) > llabs(function.weights[axis])))
      axis = a;
  range values = range_on(it, function);
  int64_t weight = llabs(function.weights[axis]), size = interval_size(it->sides[axis]);
  wide across = values.most - values.least - (wide)weight * (size - 1),
       below = floor_of(threshold - 1 - values.least - across, weight) + 1,
       above = floor_of(values.most - across - threshold, weight) + 1;
  if (below <= 0 && above <= 0 && size > MOST_CUTS) return (outcome){.kind = FAILED};
  int64_t from_least = below > 0 ? (int64_t)below : above > 0 ? size - (int64_t)above : 1;
  return (outcome){.kind = TO_CUT,
                   .axis = axis,
                   .at = function.weights[axis] > 0 ? it->sides[axis].low + from_least
                                                    : it->sides[axis].high - from_least};
}

static bool add_multiple(linear *to, linear from, int64_t factor) {
  bool fits = true;
  for (int i = 0; i <= AXES; i++) {
    int64_t *number = i < AXES ? &to->weights[i] : &to->constant;
    wide sum = *number + (wide)factor * (i < AXES ? from.weights[i] : from.constant);
    fits &= -MOST_WEIGHT <= sum && sum <= MOST_WEIGHT;
    *number = fits ? (int64_t)sum : 0;
  }
  return fits;
}

static outcome numerator_on(const cell_box *it, const formula *e, linear *result);

static outcome floor_on(const cell_box *it, const formula *e, linear *result) {
  linear rest;
  outcome so_far = numerator_on(it, e, &rest);
  if (so_far.kind != DECIDED) return so_far;
  *result = (linear){0};
  for (int axis = 0; axis < AXES; axis++) {
    result->weights[axis] = floor_divide(rest.weights[axis] + (e->denominator - 1) / 2, e->denominator);
    rest.weights[axis] -= result->weights[axis] * e->denominator;
  }
  range values = range_on(it, rest);
  wide least = floor_of(values.least, e->denominator), steps = floor_of(values.most, e->denominator) - least;
  if (steps > MOST_CUTS || least < -MOST_WEIGHT || least > MOST_WEIGHT) return (outcome){.kind = FAILED};
  result->constant = (int64_t)least;
  return steps ? cut_at(it, rest, (least + 1) * e->denominator) : so_far;
}

static outcome numerator_on(const cell_box *it, const formula *e, linear *result) {
  *result = (linear){.constant = e->constant};
  if (llabs(e->constant) > MOST_WEIGHT || e->denominator > MOST_WEIGHT) return (outcome){.kind = FAILED};
  EACH (t, e->terms) {
    if (!t->inner && t->dimension == TURN) return (outcome){.kind = FAILED};
    linear multiplicand = t->inner ? (linear){0} : it->point[t->dimension];
    outcome so_far = t->inner ? floor_on(it, t->inner, &multiplicand) : (outcome){.kind = DECIDED};
    if (so_far.kind != DECIDED) return so_far;
    if (llabs(t->coefficient) > MOST_WEIGHT || !add_multiple(result, multiplicand, t->coefficient))
      return (outcome){.kind = FAILED};
  }
  return (outcome){.kind = DECIDED};
}

static outcome constraint_on(const cell_box *it, const constraint *e) {
  linear side;
  outcome so_far = numerator_on(it, &e->sum, &side);
  if (so_far.kind != DECIDED) return so_far;
  range values = range_on(it, side);
  if (values.most < 0 || (e->equality && values.least > 0)) return (outcome){.kind = EXCLUDED};
  if (values.least < 0) return cut_at(it, side, 0);
  return e->equality && values.most > 0 ? cut_at(it, side, 1) : so_far;
}

static bool add_branch(const branch *of, cell_box it, int *cuts, box_list *found) {
  outcome so_far = {.kind = DECIDED};
  EACH (one, of->constraints) {
    outcome own = constraint_on(&it, one);
    if (own.kind == EXCLUDED) return true;
    /* A cut for one constraint may decide another that has failed. */
    if (own.kind != DECIDED && so_far.kind != TO_CUT) so_far = own;
  }
  /* A value is a whole number wherever it is defined, so rounding it down changes nothing. */
  if (so_far.kind == DECIDED) so_far = floor_on(&it, &of->value, &it.value);
  if (so_far.kind == DECIDED) PUSH(*found, it);
  if (so_far.kind != TO_CUT || ++*cuts > MOST_CUTS) return so_far.kind == DECIDED;
  cell_box upper = it;
  it.sides[so_far.axis].high = upper.sides[so_far.axis].low = so_far.at;
  return add_branch(of, it, cuts, found) && add_branch(of, upper, cuts, found);
}

bool add_linear_boxes(isl_pw_aff *function, const cell_box *within, box_list *found) {
  for (int axis = 0; axis < AXES; axis++)
    if (!interval_size(within->sides[axis]) ||
        !interval_covers((interval){-MOST_CELL, MOST_CELL}, within->sides[axis]))
      return false;
  branch_list branches = REMEMBERED(read_function(function), (intptr_t)function);
  EACH (one, branches)
    if (!add_branch(one, *within, &(int){0}, found)) return false;
  return true;
}

cell_box box_of_cells(const interval sides[AXES]) {
  cell_box it = {0};
  for (int axis = 0; axis < AXES; axis++) it.sides[axis] = sides[axis], it.point[axis].weights[axis] = 1;
  return it;
}

/* Widens `to` by `other`, if the two make a box. */
static bool absorb(cell_box *to, const cell_box *other) {
  int differing = 0, axis = 0;
  bool covers = true;
  for (int a = 0; a < AXES; a++) {
    covers &= interval_covers(to->sides[a], other->sides[a]);
    if (to->sides[a].low != other->sides[a].low || to->sides[a].high != other->sides[a].high)
      differing++, axis = a;
  }
  bool touches = differing == 1 && to->sides[axis].low <= other->sides[axis].high &&
                 other->sides[axis].low <= to->sides[axis].high;
  if (touches) to->sides[axis] = interval_hull(to->sides[axis], other->sides[axis]);
  return covers || touches;
}

isl_set *cells_of_boxes(box_list boxes) {
  boxes.at = scope_copy(boxes.at, LIST_BYTES(boxes));
  for (int before = 0; before != boxes.count;) {
    before = boxes.count;
    for (int i = 0; i < boxes.count; i++)
      for (int other = 0; other < boxes.count && i < boxes.count; other++)
        if (other != i && absorb(&boxes.at[i], &boxes.at[other])) boxes.at[other] = boxes.at[--boxes.count];
  }
  isl_set *cells = NULL;
  EACH (it, boxes) cells = cells ? ISL2(set_union, cells, cells_in(it->sides)) : cells_in(it->sides);
  return cells ? cells : set_empty(POINT);
}

static isl_set *new_box(const interval sides[AXES]) {
  isl_set *cells = set_padded(set_box(AXES, sides), POINT);
  if (interval_size(sides[0]) && interval_size(sides[1]) && interval_size(sides[2]))
    for (int axis = 0; axis < AXES; axis++) note_bounds(cells, axis, sides[axis]);
  return cells;
}

isl_set *cells_in(const interval sides[AXES]) {
  return REMEMBERED(new_box(sides), sides[0].low, sides[0].high, sides[1].low, sides[1].high, sides[2].low,
                    sides[2].high);
}
