/* Splits a sequence into groups. Time loops come first and are judged whole, because two steps of one gain
 * nothing where thirty gain much. Every other launch then joins the groups that last used its buffers, if a
 * schedule exists, pays, and leaves no third group that must run in between. */
#include "plan/cost.h"
#include "plan/tile.h"

#include <stdlib.h>

enum { SHORTEST_LOOP = 4, MOST_MERGED = 40, MOST_CANDIDATES = 4, MOST_HURRIED = 8 };

typedef struct grouping {
  planner *p;
  int first, count;
  group **owner; /* for each launch */
  bool *sealed;  /* for each launch: its group takes no more */
  bool *follows; /* [later * count + earlier]: their order matters */
} grouping;

static void note_refusal(planner *p, int first, int second, refusal why) {
  PUSH(p->refusals, (kfjit_refusal){first, second, why.buffer, why.reason});
}

typedef struct trial {
  planner *p;
  group g;
  bool in_passes;
  int refused;
} trial;

static void try_tiles(void *context) {
  trial *it = context;
  plan_tiles(it->p, &it->g, &it->refused, it->in_passes);
}

static void search_blocks(void *context) { plan_blocks(((trial *)context)->p, &((trial *)context)->g); }

/* An iterative solver asks about the same launches in each iteration, on other slots of its scalars. What was
 * refused once is refused again at no cost. */
refusal try_plan_blocks(planner *p, group *g) {
  const region *r = p->region;
  /* Each search takes tens of milliseconds. */
  if (p->options->hurried && r->launches.count > MOST_HURRIED) {
    p->left_for_later = true;
    return (refusal){"the search for it is left to the background", -1};
  }
  int_list buffers = buffers_of(r, g->launches);
  number_list key = {0};
  int64_t *origins = NEW(int64_t, buffers.count);
  PUSH(key, g->caution);
  EACH (l, g->launches) {
    const launch *one = &r->launches.at[*l];
    PUSH(key, (intptr_t)one->summary);
    for (const binding *at = one->fields; at < one->fields + one->recorded->kernel->field_count; at++) {
      int place = list_find(buffers, at->buffer);
      if (place >= 0 && !origins[place]) origins[place] = 2 * at->offset + 1;
      PUSH(key, place < 0 ? -1 : (at->offset - origins[place] / 2) * buffers.count + place);
    }
  }
  refusal **known = (refusal **)memo_slot(__func__, key.at, key.count);
  if (*known) return (refusal){(*known)->reason, (*known)->buffer < 0 ? -1 : buffers.at[(*known)->buffer]};
  trial it = {p, *g};
  refusal why = attempt(search_blocks, &it);
  if (!why.reason) *g = it.g;
  if (why.reason && g->launches.count > 1)
    *known = CLONE((&(refusal){why.reason, list_find(buffers, why.buffer)}));
  return why;
}

/* Plans `g` with the better of the two schedules. */
static refusal plan_group(planner *p, group *g, bool in_passes) {
  trial tiles = {p, *g, in_passes, 0};
  group blocks = *g;
  refusal not_tiled = attempt(try_tiles, &tiles);
  bool settled = !not_tiled.reason &&
                 (in_passes || (tiles.g.parts.count == 1 && (p->options->always || tiles.g.parts.at->light)));
  refusal not_blocked = settled || g->launches.count > MOST_MERGED ? not_tiled : try_plan_blocks(p, &blocks);
  if (not_tiled.reason && not_blocked.reason) return not_blocked;
  *g = not_tiled.reason || (blocks.parts.count && !not_blocked.reason &&
                            (p->options->always || blocks.seconds < tiles.g.seconds))
           ? blocks
           : tiles.g;
  return (refusal){NULL, -1};
}

static group alone(const planner *p, int l) {
  return (group){{CLONE(&l), 1}, .seconds = unfused_seconds(p, l)};
}

static double seconds_apart(const planner *p, int_list launches) {
  double seconds = 0;
  EACH (l, launches) seconds += unfused_seconds(p, *l);
  return seconds;
}

static void adopt(grouping *it, const group *g, bool sealed) {
  group *kept = scope_copy(g, sizeof *g);
  EACH (l, g->launches) it->owner[*l - it->first] = kept, it->sealed[*l - it->first] = sealed;
}

static bool have_common_buffer(const launch *a, const launch *b) {
  EACH (use, a->uses)
    if (usage_of(b, use->buffer)) return true;
  return false;
}

/* The launches from `start` that shared buffers tie together, up to the first that cannot be tiled. */
static int_list connected_run(const grouping *it, int start) {
  const region *r = it->p->region;
  int_list run = {0};
  int end = start;
  while (end < it->count && !why_not_tiled(&r->launches.at[it->first + end])) end++;
  bool *member = NEW(bool, it->count);
  member[start] = end > start;
  for (bool changed = true; changed;) {
    changed = false;
    for (int a = start; a < end; a++)
      for (int b = start; b < end && !member[a] && !it->sealed[a]; b++)
        if (member[b] && have_common_buffer(&r->launches.at[it->first + a], &r->launches.at[it->first + b]))
          member[a] = changed = true;
  }
  for (int l = start; l < end; l++)
    if (member[l]) PUSH(run, it->first + l);
  return run;
}

static bool must_run_between(const grouping *it, const group *g);

/* Returns how many launches from `start` on need not be tried as starts themselves. */
static int find_time_loop(grouping *it, int start) {
  int_list run = connected_run(it, start);
  for (int tries = 0; tries < 3 && run.count >= SHORTEST_LOOP; tries++) {
    trial tiles = {it->p, {.launches = run}, true, run.count};
    if (attempt(try_tiles, &tiles).reason) {
      if (tiles.refused >= run.count) return 1;
      run.count = tiles.refused;
      continue;
    }
    bool has_any_halo = false;
    EACH (pass, tiles.g.parts) has_any_halo |= has_halo(pass->tiles);
    bool pays = it->p->options->always ? tiles.g.parts.count < run.count
                                       : 1.1 * tiles.g.seconds < seconds_apart(it->p, run);
    if (!pays || (!has_any_halo && run.count <= MOST_MERGED / 2) || must_run_between(it, &tiles.g))
      return MAX(run.at[run.count - 1] - run.at[0] + 1 == run.count ? run.count : 1, 1);
    adopt(it, &tiles.g, tiles.g.parts.count > 1 || run.count > MOST_MERGED / 2);
    break;
  }
  return 1;
}

/* Whether some other group must run after one launch of `g` and before another. */
static bool must_run_between(const grouping *it, const group *g) {
  bool *inside = NEW(bool, it->count), *seen = NEW(bool, it->count);
  int_list work = {0};
  EACH (l, g->launches) {
    inside[*l - it->first] = true;
    PUSH(work, *l - it->first);
  }
  for (int i = 0; i < work.count; i++)
    for (int from = work.at[i], to = from + 1; to < it->count; to++) {
      if (!it->follows[to * it->count + from] || seen[to]) continue;
      if (inside[to] && !inside[from]) return true;
      if (!inside[to])
        EACH (l, it->owner[to]->launches) {
          seen[*l - it->first] = true;
          PUSH(work, *l - it->first);
        }
    }
  return false;
}

static int ascending(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

static refusal try_to_merge(grouping *it, const group *a, const group *b) {
  group merged = {0};
  EACH (l, a->launches) PUSH(merged.launches, *l);
  EACH (l, b->launches) PUSH(merged.launches, *l);
  qsort(merged.launches.at, merged.launches.count, sizeof(int), ascending);
  if (merged.launches.count > MOST_MERGED || it->sealed[a->launches.at[0] - it->first])
    return (refusal){"its group is as large as one kernel should be", -1};
  if (must_run_between(it, &merged)) return (refusal){"another launch must run between them", -1};
  refusal why = plan_group(it->p, &merged, false);
  if (why.reason) return why;
  /* Estimates are rough, so a gain must be clear unless the launches just run in turn on each cell. */
  double doubt = merged.parts.at->tiles && !has_halo(merged.parts.at->tiles) ? 1 : 1.05;
  if (it->p->options->always ? merged.parts.count > 1 : doubt * merged.seconds >= a->seconds + b->seconds)
    return (refusal){"fused, they would be no faster", -1};
  adopt(it, &merged, false);
  return why;
}

static void join_earlier_groups(grouping *it, int l) {
  const region *r = it->p->region;
  const launch *later = &r->launches.at[it->first + l];
  LIST(const group *) tried = {0};
  int_list met = {0};
  /* Dependences are worth most, so they get the first chance. */
  for (int only_dependences = 1; only_dependences >= 0; only_dependences--)
    for (int other = l - 1; other >= 0 && tried.count < MOST_CANDIDATES; other--) {
      const launch *earlier = &r->launches.at[it->first + other];
      bool depends = it->follows[l * it->count + other],
           is_new = depends &&
                    (earlier->reads_anywhere || later->reads_anywhere || earlier->writes_anywhere ||
                     later->writes_anywhere) &&
                    other == l - 1;
      if (depends != only_dependences || !earlier->summary) continue;
      EACH (use, later->uses) {
        /* Reading the same few bytes is no reason to run together. */
        if (!usage_of(earlier, use->buffer) || list_find(met, use->buffer) >= 0 ||
            (!depends && interval_size(use->read) < 1024))
          continue;
        PUSH(met, use->buffer);
        is_new = true;
      }
      EACH (g, tried) is_new &= *g != it->owner[other];
      if (!is_new || it->owner[other] == it->owner[l]) continue;
      PUSH(tried, it->owner[other]);
      refusal why = try_to_merge(it, it->owner[other], it->owner[l]);
      if (why.reason && depends) note_refusal(it->p, it->first + other, it->first + l, why);
    }
}

/* Each group comes as soon as all that it follows have. */
static group_list in_running_order(const grouping *it) {
  group_list order = {0};
  bool *done = NEW(bool, it->count);
  for (int l = 0; l < it->count; l++) {
    bool ready = !done[l];
    EACH (member, it->owner[l]->launches)
      for (int earlier = 0; ready && earlier < *member - it->first; earlier++)
        ready = done[earlier] || it->owner[earlier] == it->owner[l] ||
                !it->follows[(*member - it->first) * it->count + earlier];
    if (!ready) continue;
    PUSH(order, *it->owner[l]);
    EACH (member, it->owner[l]->launches) done[*member - it->first] = true;
    l = -1;
  }
  return order;
}

group_list find_groups(planner *p, int first, int end) {
  int count = end - first, ignored = 0;
  grouping it = {p, first, count, NEW(group *, count), NEW(bool, count), NEW(bool, (size_t)count *count)};
  const launch *launches = p->region->launches.at + first;
  for (int l = 0; l < count; l++) {
    adopt(&it, (group[]){alone(p, first + l)}, false);
    for (int earlier = 0; earlier < l; earlier++)
      it.follows[l * count + earlier] = launches_conflict(&launches[earlier], &launches[l], &ignored);
    if (launches[l].alone) note_refusal(p, first + l, first + l, (refusal){launches[l].alone, -1});
  }
  for (int l = 0; l < count;) l += it.owner[l]->parts.count ? 1 : find_time_loop(&it, l);
  for (int l = 0; l < count; l++)
    if (launches[l].summary && !it.sealed[l]) join_earlier_groups(&it, l);
  group_list order = in_running_order(&it);
  /* With a schedule, a lone launch can be coarsened or run beside others. */
  EACH (g, order) {
    group planned = {.launches = g->launches};
    if (!g->parts.count && !plan_group(p, &planned, false).reason && planned.parts.count == 1) *g = planned;
  }
  return order;
}

group_list back_off(planner *p, const group *g, refusal why) {
  enum { MOST_CAUTION = 2 };
  group_list groups = {0};
  group again = {g->launches, .caution = g->caution + 1};
  if (g->caution < MOST_CAUTION &&
      !plan_group(p, &again, g->parts.count > 1 || g->launches.count > MOST_MERGED / 2).reason &&
      (p->options->always || again.seconds < seconds_apart(p, g->launches))) {
    PUSH(groups, again);
    return groups;
  }
  note_refusal(p, g->launches.at[0], g->launches.at[g->launches.count - 1], why);
  EACH (l, g->launches) PUSH(groups, alone(p, *l));
  return groups;
}
