/* Cuts a frame's launches into parts. Deeper parts move less memory and waste more on halos, so there is one
 * best depth; this tries even cuts into more and more parts until they have been getting worse for a while.
 */
#include "search/tiles/tiles.h"

#include "search/cost.h"
#include "search/policy.h"
#include <math.h>

enum { LONGEST_PERIOD = 48, MOST_WORSE_CUTS = 3, FINELY_COUNTED_PARTS = 12 };
/* A caller waits for this many instructions at most, and takes a part that is up to so many times slower for
 * it. */
enum { MOST_HURRIED_INSTRUCTIONS = 2400, MOST_HURRIED_LOSS = 3 };
/* A time loop has up to three kernels: one for each way that it moves its buffers, and one for the end. */
enum { MOST_DISTINCT_KERNELS = 3 };

typedef struct cutting {
  const search *s;
  const frame *frame;
  group *group;
  int_list ends; /* of the parts, in launches */
} cutting;

static bool stages_are_alike(const region *r, const tiled_part *t, int a, int b) {
  const stage *first = &t->stages.at[a], *second = &t->stages.at[b];
  return first->piece == second->piece && !t->part.instances.at[a].skips &&
         launches_are_alike(&r->launches.at[first->launch], &r->launches.at[second->launch]);
}

/* The repetition that saves the most code. */
static time_loop find_loop(const region *r, const tiled_part *t) {
  time_loop best = {0};
  int count = t->stages.count;
  for (int period = 1; period <= MIN(count / 2, LONGEST_PERIOD); period++)
    for (int start = 0, end = 0; end + period <= count; end++) {
      if (end + period < count && stages_are_alike(r, t, end, end + period)) continue;
      int turns = (end - start) / period + 1;
      if ((turns - 1) * period > (best.turns - 1) * (best.end - best.first))
        best = (time_loop){.first = start, .end = start + period, .turns = turns};
      start = end + 1;
    }
  return best;
}

static void add_part(cutting *c, const tiled_part *t) {
  if (has_halo(t) && !may_use_barriers(c->s)) refuse(NO_GAIN);
  candidate it = shape_part(c->s, t, c->group->back_offs, INT32_MAX);
  if (!it.part) refuse("the cells that a tile needs do not fit on chip");
  if (it.words > MOST_PLANNED_WORDS) refuse(TOO_MANY_PARAMETERS);
  c->group->seconds += it.seconds;
  PUSH(c->group->parts, it);
}

static tiled_part *new_part(const cutting *c, int first, int end) {
  const frame *f = c->frame;
  tiled_part *t = CLONE((&(tiled_part){
      .frame = f, .launches = {.at = c->group->launches.at + first, .count = end - first}, .part = f->base}));
  EACH (s, f->stages) {
    if (first == end || s->launch < t->launches.at[0] || s->launch > *LAST(t->launches)) continue;
    if (!t->stages.count++) t->stages.at = s;
    PUSH(t->part.instances, s->instance);
  }
  return t;
}

static void cut_into_parts(void *context) {
  cutting *c = context;
  const region *r = c->s->region;
  whereabouts *now = all_at_home(c->s, c->frame, c->group);
  for (int i = 0; i < c->ends.count; i++) {
    tiled_part *t = new_part(c, i ? c->ends.at[i - 1] : 0, c->ends.at[i]);
    add_arrays(r, t);
    find_halo(r, t);
    place_arrays(now, t);
    t->loop = find_loop(r, t);
    add_part(c, t);
  }
  tiled_part *copy = new_part(c, 0, 0);
  add_returning_arrays(now, copy);
  place_arrays(now, copy);
  if (copy->part.arrays.count) add_part(c, copy);
}

/* The shortest distance at which three in four launches repeat, or 1. */
static int launch_period(const region *r, int_list launches) {
  for (int period = 1; period <= launches.count / 2; period++) {
    int alike = 0;
    for (int i = period; i < launches.count; i++)
      alike += launches_are_alike(&r->launches.at[launches.at[i]], &r->launches.at[launches.at[i - period]]);
    if (4 * alike >= 3 * (launches.count - period)) return period;
  }
  return 1;
}

/* Cuts fall at multiples of `grain`, within the first `count` launches. Any others get a part of their own.
 */
typedef struct way_to_cut {
  int count, grain;
} way_to_cut;

static int_list even_cuts(int launches, way_to_cut way, int parts) {
  int_list ends = {0};
  for (int i = 1; i <= parts; i++)
    PUSH(ends,
         i == parts ? way.count : (int)ceil_divide((int64_t)way.count / way.grain * i, parts) * way.grain);
  if (way.count < launches) PUSH(ends, launches);
  return ends;
}

typedef struct trial {
  search *s;
  group *group;
  bool in_several_parts;
  verdict so_far;
} trial;

static void try_cuts(trial *t, const frame *f, way_to_cut way, group *best) {
  int most = t->in_several_parts ? way.count / way.grain : 1;
  double fastest = INFINITY;
  for (int parts = 1, worse = 0; parts <= most && worse < MOST_WORSE_CUTS;
       parts += parts < FINELY_COUNTED_PARTS ? 1 : 2 * (parts / FINELY_COUNTED_PARTS)) {
    group cut = {.launches = t->group->launches, .back_offs = t->group->back_offs};
    refusal why = attempt(
        cut_into_parts,
        &(cutting){.s = t->s, .frame = f, .group = &cut, .ends = even_cuts(cut.launches.count, way, parts)});
    if (why.reason) {
      t->so_far.why = why;
      continue;
    }
    if (!best->parts.count || t->s->policy->prefers(&cut, best)) *best = cut;
    worse = cut.seconds < fastest ? 0 : worse + 1;
    fastest = fmin(fastest, cut.seconds);
  }
}

static void find_schedule(void *context) {
  trial *t = context;
  int_list launches = t->group->launches;
  const frame *f = find_frame(t->s->region, launches, &t->so_far);
  t->so_far.progress = NO_ROOM_OR_GAIN;
  /* Whole periods share their code. Where parts must be shallow, finer cuts are worth more code, and so is a
   * last launch on its own, which needs no shadow. */
  const way_to_cut ways[] = {{.count = launches.count, .grain = launch_period(t->s->region, launches)},
                             {.count = launches.count, .grain = 1},
                             {.count = launches.count - 1, .grain = 1}};
  group best = {0};
  for (size_t i = 0; i < (t->in_several_parts && f->base.axes == AXES ? KF_COUNT(ways) : 1); i++)
    try_cuts(t, f, ways[i], &best);
  if (!best.parts.count) refuse_over(t->so_far.why.buffer, t->so_far.why.reason);
  *t->group = best;
}

verdict search_tiles(search *s, group *g, bool in_several_parts) {
  trial t = {.s = s, .group = g, .in_several_parts = in_several_parts};
  refusal why = attempt(find_schedule, &t);
  t.so_far.why = why;
  return t.so_far;
}

void hurry_tiles(search *s, group *g) {
  int most = MOST_HURRIED_INSTRUCTIONS / MIN(MAX(g->parts.count, 1), MOST_DISTINCT_KERNELS);
  EACH (it, g->parts) {
    if (!it->tiled || it->instructions <= most) continue;
    candidate smaller = shape_part(s, it->tiled, g->back_offs, most);
    if (!smaller.part || smaller.seconds > MOST_HURRIED_LOSS * it->seconds) continue;
    *it = smaller;
    s->left_for_later = true;
  }
}
