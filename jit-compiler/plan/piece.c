/* Cuts a launch into pieces over a frame, and finds the taps of each. The pieces then run one after another
 * over all cells, which keeps the launch's meaning unless one undoes an order that held within a thread. */
#include "plan/tile.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_TAPS = 128, MOST_PIECES = 32, MOST_UNROLLED = 128 };

typedef struct cutter {
  const region *r;
  const frame *f;
  const launch *l;
  piece_list pieces;
} cutter;

isl_set *cells_in(const interval *box) {
  void **known = MEMO(box[0].low, box[0].high, box[1].low, box[1].high, box[2].low, box[2].high);
  if (!*known) *known = set_padded(set_box(AXES, box), POINT);
  return *known;
}

static const layout *layout_at(const cutter *c, const site *s) {
  return layout_of(c->f, site_buffer(c->l, s));
}
static int elements_in(const cutter *c, const site *s) {
  return s->size / c->r->buffers.at[site_buffer(c->l, s)].unit;
}
static isl_map *cell_of_site(const cutter *c, const site *s) {
  return map_then(first_element(c->r, c->l, s),
                  cell_of_element(layout_at(c, s)->origin, layout_at(c, s)->pitch));
}

/* [cell, counters] to the point at which the cell's thread runs block `b`. */
static isl_map *point_in_block(const piece *it, int b) {
  int given = AXES + cut_depth_at(it->summary->flow, it->cut, b);
  isl_map *map = isl_map_add_dims(isl_map_project_out(COPY(it->thread), isl_dim_out, given, POINT - given),
                                  isl_dim_out, POINT - given);
  for (int d = given; d < AXES + block_depth(it->summary->flow, b); d++)
    map = isl_map_equate(map, isl_dim_in, d, isl_dim_out, d);
  return KEEP(map);
}

/* The cells, counters and choices at which a site that data steer has a tap's address. Past the end of a row,
 * another tap has the same. */
static isl_set *steering_to(const cutter *c, const piece *it, const site *s, const int64_t *tapped) {
  const layout *l = layout_at(c, s);
  int unit = c->r->buffers.at[l->buffer].unit, length = POINT + s->choices.count;
  isl_map *point = isl_map_add_dims(
      isl_map_add_dims(isl_map_copy(point_in_block(it, s->block)), isl_dim_in, s->choices.count), isl_dim_out,
      s->choices.count);
  for (int d = POINT; d < length; d++) point = isl_map_equate(point, isl_dim_in, d, isl_dim_out, d);
  int64_t *weights = NEW(int64_t, length),
          start = (l->origin + tapped[AXES]) * unit - c->l->fields[s->field].offset;
  for (int axis = 0; axis < AXES; axis++) start += tapped[axis] * (weights[axis] = l->pitch[axis] * unit);
  isl_map *reached = map_then(KEEP(point), map_of_functions(1, &s->steered));
  isl_set *taken =
      ISL1(map_domain, ISL2(map_intersect, reached,
                            map_of_functions(1, (isl_pw_aff *[]){function_linear(length, weights, start)})));
  return set_simplified(ISL1(set_detect_equalities, taken));
}

/* None if the site cannot take its cell from registers. */
static tap_list find_taps(const cutter *c, const piece *it, const site *s) {
  const layout *l = layout_at(c, s);
  tap_list taps = {0};
  if (!l->pitch[0] || !s->movable || !s->offsets) return taps;
  isl_pw_aff *back[CELL_AND_INNER];
  for (int d = 0; d < CELL_AND_INNER; d++)
    back[d] = d < AXES ? function_scale(function_variable(POINT, d), -1) : function_constant(POINT, 0);
  isl_map *distance = ISL2(map_sum, map_then(point_in_block(it, s->block), cell_of_site(c, s)),
                           map_of_functions(CELL_AND_INNER, back));
  isl_set *distances = ISL1(map_range, distance);
  if (!l->written) {
    const interval near[AXES] = {
        {-MOST_REACH, MOST_REACH + 1}, {-MOST_REACH, MOST_REACH + 1}, {-MOST_REACH, MOST_REACH + 1}};
    if (!set_covers(set_padded(set_box(AXES, near), CELL_AND_INNER), distances)) return taps;
  }
  number_list found = set_points(distances, MOST_TAPS);
  for (const int64_t *at = found.at; at < found.at + found.count; at += CELL_AND_INNER) {
    if (at[AXES] + elements_in(c, s) > l->pitch[0]) return (tap_list){0};
    isl_map *this_one = COPY(distance);
    for (int d = 0; d < CELL_AND_INNER; d++)
      this_one = isl_map_fix_val(this_one, isl_dim_out, d, isl_number(at[d]));
    isl_set *when = set_simplified(KEEP(isl_set_compute_divs(isl_map_domain(this_one))));
    PUSH(taps,
         (tap){{at[0], at[1], at[2]},
               (int)at[AXES],
               when,
               s->steered ? set_and(steering_to(c, it, s, at), set_padded(when, POINT + s->choices.count))
                          : when});
  }
  return taps;
}

static const slice *slice_for(const piece *it, isl_set *cells, const tap_list *taps) {
  const summary *s = it->summary;
  site_need *needs = NEW(site_need, s->sites.count);
  for (int i = 0; i < s->sites.count; i++) {
    if (s->sites.at[i].writes && list_find(it->stores, i) < 0) continue;
    bool by_data = taps && taps[i].count > 1 && !s->sites.at[i].offset;
    needs[i] = (by_data && s->sites.at[i].steered    ? NEED_CHOICES
                : by_data || !taps || !taps[i].count ? NEED_ADDRESS
                                                     : 0) |
               (s->sites.at[i].writes ? NEED_VALUE : 0);
  }
  return slice_of(s, ISL2(set_apply, cells, it->thread), it->cut, needs);
}

static bool is_division(const node *n) {
  return n->opcode == LLVMUDiv || n->opcode == LLVMSDiv || n->opcode == LLVMURem || n->opcode == LLVMSRem;
}

static void finish_variant(const piece *it, isl_set *cells, variant *v) {
  const summary *s = it->summary;
  const flow *f = s->flow;
  v->slice = slice_for(it, cells, v->taps);
  v->unrolling = NEW(int, f->loops.count);
  v->speculable = !v->slice->repeats;
  for (int n = 0; n < f->nodes.count; n++) {
    const node *at = &f->nodes.at[n];
    tap_list *taps = s->site_at[n] < 0 ? NULL : &v->taps[s->site_at[n]];
    if (taps && !v->slice->live[n]) taps->count = 0;
    if (!v->slice->live[n]) continue;
    if (taps && taps->count > 1)
      EACH (t, *taps) t->test = set_given(t->test, set_padded(cells, isl_set_dim(t->test, isl_dim_set)));
    bool touches_memory =
        at->opcode == LLVMLoad || at->opcode == LLVMStore || at->role == ROLE_COPY || at->role == ROLE_FILL;
    if ((touches_memory && !(taps && taps->count)) || (is_division(at) && at->operands.at[1] >= 0))
      v->speculable = false;
    /* Unrolled, a loop over neighbours names each one's register. */
    if (taps && taps->count > 1 && block_frequency(s, it->cut, at->block) <= MOST_UNROLLED)
      for (int l = loop_of_node(f, n); l >= 0; l = f->loops.at[l].parent)
        v->unrolling[l] = s->turns[l] <= MOST_UNROLLED ? UNROLLED : AS_WRITTEN;
  }
}

const variant *variant_within(const piece *it, const interval *box) {
  isl_set *inside = cells_in(box);
  variant **known = (variant **)MEMO((intptr_t)it, (intptr_t)inside);
  if (*known) return *known;
  variant v = {.taps = NEW(tap_list, it->summary->sites.count)};
  if (!sets_meet(it->cells, inside)) return *known = CLONE(&v);
  if (!set_covers(it->cells, inside)) v.condition = set_given(it->cells, inside);
  isl_set *cells = v.condition ? set_and(it->cells, inside) : inside;
  for (int i = 0; i < it->summary->sites.count; i++)
    EACH (t, it->whole.taps[i]) {
      if (it->whole.taps[i].count > 1 && !sets_meet(t->when, cells)) continue;
      PUSH(v.taps[i], *t);
    }
  finish_variant(it, cells, &v);
  return *known = CLONE(&v);
}

/* Whether a cell of a written buffer may steer an address, a divisor or, in a piece that does more than
 * compute, a branch. */
static bool is_sensitive(const cutter *c, const piece *it) {
  const summary *s = it->summary;
  bool *tainted = NEW(bool, s->flow->nodes.count), steers = false;
  for (bool changed = !it->whole.speculable; changed && !steers;) {
    changed = false;
    for (int n = 0; n < s->flow->nodes.count; n++) {
      const node *at = &s->flow->nodes.at[n];
      bool held = s->site_at[n] >= 0 && it->whole.taps[s->site_at[n]].count,
           from_cell = held && layout_at(c, &s->sites.at[s->site_at[n]])->written;
      for (int i = 0; i < at->operands.count; i++) {
        if (at->operands.at[i] < 0 || !tainted[at->operands.at[i]]) continue;
        from_cell = true;
        steers |= at->opcode == LLVMBr || is_division(at) ||
                  (!held && (at->opcode == LLVMLoad || at->opcode == LLVMStore || at->role == ROLE_COPY ||
                             at->role == ROLE_FILL));
      }
      changed |= from_cell && !tainted[n];
      tainted[n] |= from_cell;
    }
  }
  return steers;
}

static void add_piece(cutter *c, int_list stores, isl_map *thread) {
  const summary *s = c->l->summary;
  if (c->pieces.count == MOST_PIECES) refuse("too many of its threads store to one cell");
  piece *it = CLONE((&(piece){s, s->flow->blocks.at[s->sites.at[stores.at[0]].block].loop, stores,
                              KEEP(isl_map_add_dims(COPY(thread), isl_dim_in, COUNTERS)),
                              .whole.taps = NEW(tap_list, s->sites.count)}));
  it->whole.condition = it->cells =
      set_simplified(KEEP(isl_set_compute_divs(isl_map_domain(COPY(it->thread)))));
  for (int axis = 0; axis < AXES; axis++)
    it->box[axis] = axis < c->f->axes ? set_bounds(it->cells, axis) : (interval){0, 1};
  const slice *needed = slice_for(it, it->cells, NULL);
  for (int i = 0; i < s->sites.count; i++) {
    const site *at = &s->sites.at[i];
    if (!needed->live[at->node]) continue;
    bool written = layout_at(c, at)->written;
    it->whole.taps[i] = find_taps(c, it, at);
    if (written && !it->whole.taps[i].count)
      refuse_over(site_buffer(c->l, at), at->offsets ? "threads reach elements far from their own"
                                                     : "an index into it comes from data");
    EACH (t, it->whole.taps[i])
      for (int axis = 0; axis < AXES; axis++) {
        interval from = t->delta[axis] ? set_bounds(t->when, axis) : it->box[axis];
        it->reach[written][axis] = interval_hull(
            it->reach[written][axis], (interval){from.low + t->delta[axis], from.high + t->delta[axis]});
      }
  }
  finish_variant(it, it->cells, &it->whole);
  if (!can_cut(s, it->whole.slice)) refuse("it stores in a loop whose turns depend on each other");
  it->sensitive = is_sensitive(c, it);
  PUSH(c->pieces, it);
}

static isl_map *owner_of_site(const cutter *c, const site *s) {
  return KEEP(isl_map_project_out(isl_map_copy(cell_of_site(c, s)), isl_dim_out, AXES, 1));
}

/* Stores go together while they agree on each thread's cell. Where threads share a cell, they are dealt out.
 */
static void cut_stores(cutter *c) {
  const summary *s = c->l->summary;
  bool *taken = NEW(bool, s->sites.count);
  for (int first = 0; first < s->sites.count; first++) {
    if (taken[first] || !s->sites.at[first].writes) continue;
    int_list stores = {0};
    isl_map *cell = NULL;
    for (int i = first; i < s->sites.count; i++) {
      const site *it = &s->sites.at[i];
      if (taken[i] || !it->writes ||
          s->flow->blocks.at[it->block].loop != s->flow->blocks.at[s->sites.at[first].block].loop)
        continue;
      if (!it->movable || !it->offset)
        refuse_over(site_buffer(c->l, it),
                    it->reads ? "it is updated atomically" : "an index into it comes from data");
      isl_map *joined = map_or(cell, owner_of_site(c, it));
      if (cell && !holds(isl_map_is_single_valued(joined))) continue;
      cell = joined, taken[i] = true;
      PUSH(stores, i);
    }
    for (isl_map *threads = ISL1(map_reverse, cell); threads;) {
      bool last = holds(isl_map_is_single_valued(threads));
      isl_map *next = last ? threads : ISL1(map_lexmin, threads);
      add_piece(c, stores, next);
      threads = last ? NULL : ISL2(map_subtract, threads, next);
    }
  }
}

static bool taps_collide(const cutter *c, const site *a, const tap *from, const site *store, const tap *to) {
  if (!intervals_meet((interval){from->inner, from->inner + elements_in(c, a)},
                      (interval){to->inner, to->inner + elements_in(c, store)}))
    return false;
  isl_pw_aff *moved[AXES];
  for (int axis = 0; axis < AXES; axis++)
    moved[axis] = function_shift(function_variable(POINT, axis), from->delta[axis]);
  return sets_meet(ISL2(set_apply, from->when, map_of_functions(AXES, moved)),
                   ISL2(set_apply, to->when, map_keeping(POINT, AXES, AXES)));
}

static void check_order(const cutter *c, int first, int second) {
  const piece *user = c->pieces.at[first], *writer = c->pieces.at[second];
  const summary *s = c->l->summary;
  EACH (at, writer->stores)
    for (int i = 0; i < s->sites.count; i++) {
      const site *a = &s->sites.at[i], *store = &s->sites.at[*at];
      bool in_program_order = first != second && user->cut < 0 && writer->cut < 0 && a != store &&
                              (first < second) == (a->node < store->node);
      if (site_buffer(c->l, a) != site_buffer(c->l, store) || in_program_order) continue;
      EACH (from, user->whole.taps[i])
        EACH (to, writer->whole.taps[*at])
          if ((first != second || from->delta[0] || from->delta[1] || from->delta[2]) &&
              taps_collide(c, a, from, store, to))
            refuse_over(site_buffer(c->l, a),
                        "one launch both stores to it and uses the same elements elsewhere");
    }
}

static void cut_launch(void *context) {
  cutter *c = context;
  cut_stores(c);
  for (int first = 0; first < c->pieces.count; first++)
    for (int second = 0; second < c->pieces.count; second++) check_order(c, first, second);
}

piece_list pieces_of(const region *r, const frame *f, int l) {
  const launch *it = &r->launches.at[l];
  number_list key = {0};
  PUSH(key, (intptr_t)it->summary);
  for (uint32_t field = 0; field < it->recorded->kernel->field_count; field++) {
    if (it->fields[field].buffer < 0) continue;
    const layout *of = layout_of(f, it->fields[field].buffer);
    /* An input off the grid keeps its addresses, so a solver's scalars may move from one iteration to the
     * next. */
    const int64_t facts[] = {first_field_of(it, of->buffer),
                             of->pitch[0] ? it->fields[field].offset : 0,
                             r->buffers.at[of->buffer].unit,
                             of->written,
                             of->origin,
                             of->pitch[0],
                             of->pitch[1],
                             of->pitch[2]};
    for (size_t i = 0; i < KF_COUNT(facts); i++) PUSH(key, facts[i]);
  }
  struct result {
    piece_list pieces;
    const char *reason;
    int field;
  } **known = (struct result **)memo_slot(__func__, key.at, key.count);
  if (!*known) {
    cutter c = {r, f, it, {0}};
    refusal why = attempt(cut_launch, &c);
    *known = CLONE((&(struct result){c.pieces, why.reason, first_field_of(it, why.buffer)}));
  }
  if ((*known)->reason)
    refuse_over((*known)->field < 0 ? -1 : it->fields[(*known)->field].buffer, (*known)->reason);
  return (*known)->pieces;
}
