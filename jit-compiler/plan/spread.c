/* Finds which virtual threads a real thread runs. A launch whose threads do not cooperate can follow another:
 * whoever reaches an element there runs the virtual thread that reaches it here. */
#include "plan/blocks.h"

enum { MOST_REPEATS = 1 << 16 };

static int point_length(const summary *s, int cut) { return AXES + loop_depth(s->flow, cut); }

static isl_set *find_active_threads(const summary *s, int cut) {
  isl_set *active = s->traps ? set_padded(set_box(AXES, s->threads), POINT)
                             : KEEP(isl_set_empty(isl_set_get_space(set_universe(POINT))));
  EACH (it, s->sites)
    if (it->writes) active = set_or(active, it->domain);
  return ISL2(set_apply, active, virtual_thread(s, cut));
}

isl_map *virtual_thread(const summary *s, int cut) {
  return map_keeping(POINT, point_length(s, cut), point_length(s, cut));
}
isl_set *active_threads(const summary *s, int cut) {
  return REMEMBERED(find_active_threads(s, cut), (intptr_t)s, cut);
}

/* The loop that holds all of the launch's stores, if its turns can be virtual threads of their own. */
static int find_cut(const region *r, const launch *l) {
  const summary *s = l->summary;
  int cut = -2;
  EACH (it, s->sites)
    if (it->writes)
      cut = cut == -2 || cut == s->flow->blocks.at[it->block].loop ? s->flow->blocks.at[it->block].loop : -1;
  if (cut < 0 || s->traps || l->reads_anywhere || l->writes_anywhere || !can_cut(s, whole_slice(s, cut)))
    return -1;
  EACH (store, s->sites)
    EACH (other, s->sites) {
      if (!store->writes || site_buffer(l, store) != site_buffer(l, other)) continue;
      isl_map *pairs = map_meeting(all_elements(r, l, store), all_elements(r, l, other));
      bool in_one_turn = loop_holds(s->flow, cut, other->block) &&
                         holds(isl_map_is_subset(pairs, map_keeping(POINT, POINT, point_length(s, cut))));
      if (!in_one_turn && !holds(isl_map_is_empty(pairs))) return -1;
    }
  return cut;
}

static isl_map *find_real_points(const kfjit_launch *shape) {
  const uint32_t *size = shape->block;
  int lanes = lanes_of(shape);
  const int64_t weights[POINT][VISIT] = {{[0] = size[0], [LANE - 1] = lanes, [LANE] = 1},
                                         {[1] = size[1], [4] = 1},
                                         {[2] = size[2], [3] = 1},
                                         {[REAL] = 1},
                                         {[REAL + 1] = 1},
                                         {[REAL + 2] = 1}};
  const int64_t counts[VISIT] = {shape->grid[0], shape->grid[1],  shape->grid[2], size[2],
                                 size[1],        size[0] / lanes, lanes,          [REPEAT] = 1};
  isl_pw_aff *point[POINT];
  isl_set *visits = set_universe(VISIT);
  for (int d = 0; d < POINT; d++) point[d] = function_linear(VISIT, weights[d], 0);
  for (int d = 0; d < VISIT; d++)
    visits = counts[d] ? set_within(visits, d, (interval){0, counts[d]}) : visits;
  return ISL2(map_intersect_domain, map_of_functions(POINT, point), visits);
}

isl_map *real_points(const block_plan *plan) {
  return REMEMBERED(find_real_points(plan->anchor->launch), (intptr_t)plan->anchor);
}

static isl_map *resident_points(const block_plan *plan, const summary *s) {
  return ISL2(map_intersect_range, real_points(plan), set_padded(set_box(AXES, s->threads), POINT));
}

/* Finding the equalities is what removes the divisions. */
static isl_map *composed(isl_map *points, isl_map *elements) {
  return REMEMBERED(map_simplified(KEEP(isl_map_remove_redundancies(
                        isl_map_detect_equalities(isl_map_copy(map_then(points, elements)))))),
                    (intptr_t)points, (intptr_t)elements);
}

/* A site outside the cut runs in each of its turns, with counters of its own. */
static isl_map *points_at(const region *r, const instance *it, const site *s) {
  int given = AXES + cut_depth_at(launch_in(r, it)->summary->flow, it->cut, s->block);
  return given == point_length(launch_in(r, it)->summary, it->cut)
             ? it->points
             : map_then(it->points, map_keeping(POINT, POINT, given));
}

isl_map *visit_elements(const region *r, const instance *it, const site *s) {
  return composed(points_at(r, it, s), all_elements(r, launch_in(r, it), s));
}
isl_map *visit_first_element(const region *r, const instance *it, const site *s) {
  return composed(points_at(r, it, s), first_element(r, launch_in(r, it), s));
}

instance_list as_resident(const region *r, const block_plan *plan, int l) {
  const summary *s = r->launches.at[l].summary;
  instance_list found = {0};
  if (s->flow->rigid && !have_same_block(s->launch, plan->anchor->launch)) return found;
  for (int axis = 0; axis < AXES; axis++)
    if (!interval_covers(plan->anchor->threads[axis], s->threads[axis])) return found;
  PUSH(found, (instance){l, l, -1, -1, true,
                         .points = REMEMBERED(resident_points(plan, s), (intptr_t)s, (intptr_t)plan->anchor),
                         .repeats = 1});
  return found;
}

/* A launch's virtual threads, by the element that each reaches at one site. */
typedef struct followers {
  isl_map *thread; /* NULL if there is no such site */
  int cut;
} followers;

/* Numbers the elements that each visit, less its repeat, takes. They must lie evenly. */
static instance deal_out(isl_map *reached, followers by) {
  isl_map *takes = ISL2(map_intersect_range, reached, ISL1(map_domain, by.thread));
  if (!is_function(map_reversed(takes)) || holds(isl_map_is_empty(takes))) return (instance){0};
  isl_map *first = is_function(takes) ? takes : map_simplified(ISL1(map_lexmin, takes));
  int64_t stride = 0, repeats = 1;
  if (first != takes) {
    isl_set *beyond_first = ISL1(map_range, ISL2(map_sum, takes, ISL1(map_neg, first)));
    stride = take_number(isl_set_get_stride(beyond_first, 0));
    repeats = (set_bounds(beyond_first, 0).high - 1) / stride + 1;
    if (repeats > MOST_REPEATS) return (instance){0};
  }
  isl_pw_aff *step = function_scale(function_variable(VISIT, REPEAT), stride);
  isl_map *widened = map_keeping(VISIT, REPEAT, REPEAT),
          *element = ISL2(map_sum, map_then(widened, first), map_of_functions(1, &step));
  element =
      ISL2(map_intersect_domain, element, set_within(set_universe(VISIT), REPEAT, (interval){0, repeats}));
  isl_map *runs = map_simplified(ISL2(map_intersect, element, map_then(widened, takes)));
  int length = isl_map_dim(by.thread, isl_dim_out);
  return (instance){.cut = by.cut,
                    .element = element,
                    .elements = ISL1(map_range, runs),
                    .thread = by.thread,
                    .points = map_then(map_then(runs, by.thread), map_keeping(length, POINT, length)),
                    .repeats = (int)repeats};
}

static instance dealt(isl_map *reached, followers by) {
  return REMEMBERED(deal_out(reached, by), (intptr_t)reached, (intptr_t)by.thread);
}

static isl_map *find_thread_of_element(const summary *s, int cut, isl_map *elements) {
  isl_map *element = ISL2(map_intersect_domain, map_then(map_reversed(virtual_thread(s, cut)), elements),
                          active_threads(s, cut));
  return is_function(map_reversed(element)) && set_covers(ISL1(map_domain, element), active_threads(s, cut))
             ? map_reversed(element)
             : NULL;
}

static followers followers_in(const region *r, const launch *l, int b) {
  followers found = {NULL, l->summary->flow->rigid ? -1 : REMEMBERED(find_cut(r, l), (intptr_t)l)};
  EACH (s, l->summary->sites) {
    if (found.thread || l->summary->flow->rigid || site_buffer(l, s) != b || !s->offset ||
        l->summary->flow->blocks.at[s->block].loop != found.cut)
      continue;
    found.thread = REMEMBERED(find_thread_of_element(l->summary, found.cut, first_element(r, l, s)),
                              (intptr_t)first_element(r, l, s), found.cut);
  }
  return found;
}

static isl_set *elements_of(followers by) {
  return REMEMBERED(ISL1(map_domain, by.thread), (intptr_t)by.thread);
}

static isl_map *outside_loops(void) {
  return REMEMBERED(ISL2(map_intersect_domain, map_keeping(REPEAT, VISIT, REAL),
                         set_at_zero(set_universe(REPEAT), REAL, COUNTERS)),
                    0);
}

instance_list as_phase(const region *r, const block_plan *plan, int l, int guide, int b) {
  followers by = followers_in(r, &r->launches.at[l], b);
  isl_map *reached = NULL;
  instance_list found = {0};
  EACH (of_guide, plan->instances)
    EACH (s, r->launches.at[guide].summary->sites)
      if (by.thread && of_guide->launch == guide && site_buffer(&r->launches.at[guide], s) == b && s->offset)
        reached = map_or(reached, visit_elements(r, of_guide, s));
  if (!reached) return found;
  instance phase = dealt(map_then(outside_loops(), reached), by);
  phase.launch = phase.position = l, phase.port = -1;
  if (phase.points && !footprint_minus(elements_of(by), phase.elements)) PUSH(found, phase);
  return found;
}

instance_list as_attached(const region *r, const block_plan *plan, int l, int guide, int b) {
  const launch *leader = &r->launches.at[guide];
  followers by = followers_in(r, &r->launches.at[l], b);
  isl_set *covered = NULL;
  instance_list found = {0};
  EACH (of_guide, plan->instances)
    EACH (s, leader->summary->sites) {
      if (!by.thread || of_guide->launch != guide || site_buffer(leader, s) != b || !s->must || !s->movable)
        continue;
      bool is_host = of_guide->resident;
      if (is_host ? s->writes != (l > guide) ||
                        loop_depth(leader->summary->flow, leader->summary->flow->blocks.at[s->block].loop) >
                            COUNTERS
                  : of_guide->port < 0)
        continue;
      instance attached =
          dealt(map_then(map_keeping(REPEAT, VISIT, REPEAT), visit_elements(r, of_guide, s)), by);
      if (!attached.points || attached.repeats > MOST_UNROLLED_REPEATS ||
          footprints_meet(covered, attached.elements))
        continue;
      covered = footprint_or(covered, attached.elements);
      attached.launch = l, attached.position = of_guide->position,
      attached.port = is_host ? (int)(s - leader->summary->sites.at) : of_guide->port;
      PUSH(found, attached);
    }
  return !by.thread || footprint_minus(elements_of(by), covered) ? (instance_list){0} : found;
}
