/* Cuts a frame's launches into passes, and says for each pass where every buffer is loaded and stored.
 *
 * The subtle case is a buffer that a pass both reads and updates: a neighbouring tile may still need the old
 * cells for its halo. Such a buffer moves to a shadow in the workspace, whole, and the next pass that stores
 * it moves it home again. An odd number of moves costs a last pass that only copies. */
#include "plan/tile.h"

#include "plan/cost.h"
#include <math.h>
#include <string.h>

enum { WORKSPACE_ALIGNMENT = 256, MOST_DATA_WORDS = KFJIT_MAX_WORDS * 3 / 4 };

/* What earlier passes did with a buffer. */
typedef struct whereabouts {
  bool away;
  int64_t shadow; /* the workspace offset that stands for its base, or AT_HOME while it has none */
} whereabouts;

typedef struct cutting {
  planner *p;
  const frame *f;
  group *g;
  int_list ends;        /* of the passes, in launches */
  whereabouts *buffers; /* for each layout */
} cutting;

holding *holding_of(const tile_pass *pass, int b) {
  EACH (it, pass->holdings)
    if (it->layout->buffer == b) return it;
  return NULL;
}

bool has_halo(const tile_pass *pass) {
  const bool *wraps = pass->frame->wraps;
  return memcmp(&pass->halo, &(rim){0}, sizeof(rim)) != 0 ||
         (pass->stages.count && (wraps[0] || wraps[1] || wraps[2]));
}

static void widen_side(int *to, const int *from, int distance) {
  to[0] = MAX(to[0], from[0] - distance);
  to[1] = MAX(to[1], from[1] + distance);
}

static void widen(rim *to, const rim *from) {
  for (int axis = 0; axis < AXES; axis++) widen_side(to->side[axis], from->side[axis], 0);
}

/* Whether the stage sets all of every interior cell of the buffer without reading any. */
static bool overwrites_interior(const region *r, const frame *f, const stage *s, const layout *l) {
  EACH (t, s->taps)
    if (t->buffer == l->buffer && t->site->reads) return false;
  for (int inner = 0; inner < l->pitch[0]; inner++) {
    isl_set *left = cells_in(f->interior);
    EACH (t, s->taps)
      if (t->buffer == l->buffer && t->site->must && t->tap->inner <= inner &&
          inner < t->tap->inner + t->site->size / r->buffers.at[l->buffer].unit)
        left = footprint_minus(left, t->tap->when);
    if (left) return false;
  }
  return true;
}

static void find_holdings(const region *r, tile_pass *pass) {
  EACH (s, pass->stages)
    EACH (t, s->taps) {
      const layout *l = layout_of(pass->frame, t->buffer);
      if (!holding_of(pass, t->buffer))
        PUSH(pass->holdings, (holding){l, .loaded_inside = !overwrites_interior(r, pass->frame, s, l)});
      holding *h = holding_of(pass, t->buffer);
      h->written |= t->site->writes;
      for (int axis = 0; axis < AXES; axis++)
        widen_side(h->ghosts.side[axis], (int[]){0, 0}, tap_distance(pass->frame, t->tap, axis));
    }
}

/* Staleness moves in from a tile's rim. A strip that looks towards the rim can hurry it only as it passes, so
 * it counts once, however often it runs. */
static void add_strip(const region *r, const tile_pass *pass, const stage *s, rim *hurried) {
  for (const stage *earlier = pass->stages.at; earlier < s; earlier++)
    if (earlier->piece == s->piece &&
        launches_are_alike(&r->launches.at[earlier->launch], &r->launches.at[s->launch]))
      return;
  for (int axis = 0; axis < AXES; axis++) {
    int reach[2] = {0, 0};
    EACH (t, s->taps)
      if (is_strip(pass->frame, s->piece, axis))
        widen_side(reach, (int[]){0, 0}, tap_distance(pass->frame, t->tap, axis));
    for (int side = 0; side < 2 && reach[0] + reach[1]; side++)
      hurried->side[axis][side] +=
          reach[side] ? s->piece->stores.count * (reach[side] + (int)interval_size(s->piece->box[axis]) - 1)
                      : 0;
  }
}

/* Returns, for each holding, the rim that is stale after the last stage. Inputs never are: their ghosts are
 * loaded. */
static rim *track_staleness(const region *r, tile_pass *pass) {
  rim *stale = NEW(rim, pass->holdings.count + pass->stages.count), hurried = {0};
  pass->stale = stale + pass->holdings.count;
  EACH (s, pass->stages) {
    rim *computed = &pass->stale[s - pass->stages.at];
    add_strip(r, pass, s, &hurried);
    EACH (t, s->taps) {
      const holding *h = holding_of(pass, t->buffer);
      if (t->site->writes) widen(&stale[h - pass->holdings.at], computed);
      for (int axis = 0; axis < AXES && t->site->reads && h->written; axis++)
        widen_side(computed->side[axis], stale[h - pass->holdings.at].side[axis],
                   is_strip(pass->frame, s->piece, axis) ? 0 : tap_distance(pass->frame, t->tap, axis));
    }
  }
  for (rim *it = stale; it < pass->stale + pass->stages.count; it++)
    for (int axis = 0; axis < AXES; axis++)
      for (int side = 0; side < 2; side++) it->side[axis][side] += hurried.side[axis][side];
  return stale;
}

/* For each element of a cell, the cells in which the stages may store it. */
static isl_set **changed_cells(const region *r, const layout *l, const stage *first, const stage *end) {
  isl_set **changed = NEW(isl_set *, l->pitch[0]);
  for (const stage *s = first; s < end; s++)
    EACH (t, s->taps)
      for (int i = 0;
           t->buffer == l->buffer && t->site->writes && i < t->site->size / r->buffers.at[l->buffer].unit;
           i++)
        changed[t->tap->inner + i] = footprint_or(changed[t->tap->inner + i], t->tap->when);
  return changed;
}

static int64_t shadow_of(cutting *c, const layout *l) {
  whereabouts *it = &c->buffers[l - c->f->layouts.at];
  const buffer *b = &c->p->region->buffers.at[l->buffer];
  if (it->shadow != AT_HOME) return it->shadow;
  it->shadow = c->g->workspace - floor_divide(b->extent.low, WORKSPACE_ALIGNMENT) * WORKSPACE_ALIGNMENT;
  c->g->workspace = round_up(it->shadow + b->extent.high, WORKSPACE_ALIGNMENT);
  if ((uint64_t)c->g->workspace > c->p->options->workspace_limit)
    refuse_over(l->buffer, "tiling it would take more extra memory than is allowed");
  return it->shadow;
}

static void place_holding(cutting *c, tile_pass *pass, holding *h) {
  region *r = c->p->region;
  int b = h->layout->buffer;
  whereabouts *now = &c->buffers[h->layout - c->f->layouts.at];
  isl_set *exposed = exposed_reads(r, pass->launches, b),
          *written = group_footprint(r, pass->launches, b, MAY_WRITE);
  bool by_data = footprint_minus(written, group_footprint(r, pass->launches, b, MUST_WRITE));
  bool moves = h->stored && (now->away || (has_halo(pass) && footprints_meet(exposed, written)));
  h->source = now->away ? now->shadow : AT_HOME;
  h->target = moves && !now->away ? shadow_of(c, h->layout) : AT_HOME;
  h->through = h->stored && by_data && !moves && !has_halo(pass);
  h->stored &= !h->through;
  h->loaded = exposed || moves || (h->stored && by_data);
  h->loaded_inside &= h->loaded;
  if (h->stored && h->target == AT_HOME)
    h->changed = changed_cells(r, h->layout, moves ? c->f->stages.at : pass->stages.at,
                               pass->stages.at + pass->stages.count);
  if (h->loaded && !can_preload(r, b))
    refuse_over(b, "data decide how much of it is used, and its size is unknown");
  now->away ^= moves;
}

static bool stages_are_alike(const region *r, const stage *a, const stage *b) {
  return a->piece == b->piece && !a->piece->sensitive &&
         launches_are_alike(&r->launches.at[a->launch], &r->launches.at[b->launch]);
}

/* Finds the repetition that saves the most code. */
static void find_loop(const region *r, tile_pass *pass) {
  enum { LONGEST_PERIOD = 48 };
  for (int period = 1; period <= MIN(pass->stages.count / 2, LONGEST_PERIOD); period++)
    for (int start = 0, end = 0; end + period <= pass->stages.count; end++) {
      if (end + period < pass->stages.count &&
          stages_are_alike(r, &pass->stages.at[end], &pass->stages.at[end + period]))
        continue;
      int turns = (end - start) / period + 1;
      if ((turns - 1) * period > (pass->turns - 1) * pass->period)
        pass->loop_start = start, pass->period = period, pass->turns = turns;
      start = end + 1;
    }
}

static void add_part(cutting *c, tile_pass *pass) {
  part it = {.tiles = pass,
             .launches = pass->launches,
             .words = 4 * c->f->axes + c->f->layouts.count * (c->f->axes + 1) + 4};
  EACH (l, pass->launches) it.words += data_words(&c->p->region->launches.at[*l]);
  if (it.words > MOST_DATA_WORDS) refuse("together they have more parameters than a kernel can take");
  it.seconds = choose_shape(c->p, pass, c->g->caution, &it);
  if (isinf(it.seconds)) refuse("the cells that a tile needs do not fit on chip");
  EACH (h, pass->holdings)
    if (h->written)
      PUSH(it.outcomes, (outcome){h->layout->buffer, KFJIT_IN_REGISTERS, h->stored || h->through});
  c->g->seconds += it.seconds;
  PUSH(c->g->parts, it);
}

static void add_pass(cutting *c, int first, int end) {
  const region *r = c->p->region;
  tile_pass *pass = CLONE((&(tile_pass){
      .frame = c->f, .launches = {c->g->launches.at + first, end - first}, .stages.at = c->f->stages.at}));
  EACH (s, c->f->stages) {
    pass->stages.at += s->launch < pass->launches.at[0];
    pass->stages.count += list_find(pass->launches, s->launch) >= 0;
  }
  find_holdings(r, pass);
  const rim *stale = track_staleness(r, pass);
  EACH (h, pass->holdings) {
    h->stored = h->written && is_live_after(r, pass->launches, h->layout->buffer);
    if (h->stored) widen(&pass->halo, &stale[h - pass->holdings.at]);
  }
  EACH (h, pass->holdings) place_holding(c, pass, h);
  find_loop(r, pass);
  add_part(c, pass);
}

static void cut_into_passes(void *context) {
  cutting *c = context;
  const region *r = c->p->region;
  c->buffers = NEW(whereabouts, c->f->layouts.count);
  for (int i = 0; i < c->f->layouts.count; i++) c->buffers[i].shadow = AT_HOME;
  for (int i = 0; i < c->ends.count; i++) add_pass(c, i ? c->ends.at[i - 1] : 0, c->ends.at[i]);
  tile_pass *copy = CLONE(&(tile_pass){.frame = c->f});
  EACH (l, c->f->layouts) {
    whereabouts now = c->buffers[l - c->f->layouts.at];
    if (now.away && is_live_after(r, c->g->launches, l->buffer))
      PUSH(copy->holdings,
           (holding){l, .loaded = true, .loaded_inside = true, .stored = true, .source = now.shadow,
                     .target = AT_HOME,
                     .changed = changed_cells(r, l, c->f->stages.at, c->f->stages.at + c->f->stages.count)});
  }
  if (copy->holdings.count) add_part(c, copy);
}

/* The shortest distance at which most launches repeat, or 1. */
static int launch_period(const region *r, int_list launches) {
  for (int period = 1; period <= launches.count / 2; period++) {
    int alike = 0;
    for (int i = period; i < launches.count; i++)
      alike += launches_are_alike(&r->launches.at[launches.at[i]], &r->launches.at[launches.at[i - period]]);
    if (4 * alike >= 3 * (launches.count - period)) return period;
  }
  return 1;
}

/* The ends of `passes` passes over the first `count` launches, at multiples of `grain`, and one for any
 * others. */
static int_list even_cuts(int launches, int count, int grain, int passes) {
  int_list ends = {0};
  for (int i = 1; i <= passes; i++)
    PUSH(ends, i == passes ? count : (int)ceil_divide((int64_t)count / grain * i, passes) * grain);
  if (count < launches) PUSH(ends, launches);
  return ends;
}

void plan_tiles(planner *p, group *g, int *refused, bool in_passes) {
  const frame *f = find_frame(p->region, g->launches, refused);
  int count = g->launches.count, period = launch_period(p->region, g->launches);
  const group empty = {g->launches, .caution = g->caution};
  refusal why = {NULL, -1};
  *g = empty;
  /* Whole periods share their code. Where passes must be shallow, finer cuts are worth more code, and so is a
   * last launch on its own, which needs no shadow. */
  const struct {
    int count, grain;
  } ways[] = {{count, period}, {count, 1}, {count - 1, 1}};
  for (size_t way = 0; way < (in_passes && f->axes == AXES ? KF_COUNT(ways) : 1); way++) {
    int most = in_passes ? ways[way].count / ways[way].grain : 1;
    double best = INFINITY;
    /* Deeper passes move less memory and waste more on halos, so there is one best depth and it is soon
     * passed. */
    for (int passes = 1, worse = 0; passes <= most && worse < 3;
         passes += passes < 12 ? 1 : 2 * (passes / 12)) {
      group trial = empty;
      refusal result =
          attempt(cut_into_passes,
                  &(cutting){p, f, &trial, even_cuts(count, ways[way].count, ways[way].grain, passes), NULL});
      why = result.reason ? result : why;
      if (result.reason) continue;
      if (!g->parts.count ||
          (p->options->always ? trial.parts.count < g->parts.count : trial.seconds < g->seconds))
        *g = trial;
      worse = trial.seconds < best ? 0 : worse + 1;
      best = fmin(best, trial.seconds);
    }
  }
  if (!g->parts.count) refuse_over(why.buffer, why.reason);
}
