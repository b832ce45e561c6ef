/* That each virtual thread with an effect is owned exactly once, that nothing runs which the launch did not,
 * and that a thread which is cut into turns or pieces keeps the order that it relies on.
 *
 * The subtle case is a launch with several pieces. Each repeats the loads that its own stores need, so a
 * later piece may load what an earlier one has already overwritten. */
#include "analysis/threads.h"
#include "check/rules.h"

static isl_map *thread_of_visit(const part *p, const piece *it) {
  return map_then(points_of(p, it), virtual_thread(it->summary, it->cut));
}

static void check_visits(const part *p, const instance *it) {
  const piece *of = it->piece;
  isl_set *possible = all_visits(p);
  if (it->host == NONE) {
    possible = footprint_and(possible, visits_outside_loops());
  } else {
    const instance *host = &p->instances.at[it->host];
    const summary *s = host->piece->summary;
    const site *at = &s->sites.at[it->site];
    insist(is_resident(host->piece) && host->piece->sites[it->site].hosts && at->must && at->movable &&
               loop_depth(s->flow, s->flow->blocks.at[at->block].loop) <= COUNTERS,
           NONE, "an instance is attached to a site that may not be reached");
    possible = visits_to(p, host, at);
  }
  isl_set *visits = domain_of(points_of(p, of));
  insist(footprint_covers(possible, visits) &&
             interval_covers((interval){0, of->repeats}, set_bounds(visits, REPEAT)),
         NONE, "an instance has visits that no thread makes");
  insist(is_function(of->pick), NONE, "a visit picks several virtual threads");
}

static void check_cells_are_owned(const part *p, const piece *it) {
  insist(!holds(isl_map_involves_dims(it->threads, isl_dim_in, AXES, COUNTERS)), NONE,
         "a cell's thread depends on a counter");
  for (int axis = 0; axis < AXES; axis++)
    insist(interval_covers(owned_cells(p, axis), set_bounds(cells_of(it), axis)), NONE,
           "a cell lies in no tile");
}

/* The virtual threads that the instance owns. */
static isl_set *check_spread(const part *p, const instance *it) {
  const piece *of = it->piece;
  const summary *s = of->summary;
  insist(it->host == NONE || of->pick, NONE, "an attached instance picks no virtual threads");
  if (is_resident(of)) {
    for (int axis = 0; axis < AXES; axis++)
      insist(interval_covers(owned_cells(p, axis), s->threads[axis]), NONE, "a virtual thread does not run");
    return existing_threads(s, NONE);
  }
  isl_map *run = of->pick ? thread_of_visit(p, of) : map_then(map_keeping(AXES, POINT, AXES), of->threads);
  isl_map *owned = of->owns ? map_on(run, of->owns) : run;
  if (of->pick)
    check_visits(p, it);
  else
    check_cells_are_owned(p, of);
  insist(is_function(of->threads), NONE, "an index stands for several virtual threads");
  insist(footprint_covers(existing_threads(s, of->cut), range_of(run)), NONE,
         "a thread runs that the launch does not have");
  insist(is_function(map_reversed(owned)), NONE, "a virtual thread is owned twice");
  return range_of(owned);
}

/* The points at which the site runs for those virtual threads. */
static isl_set *points_at(const instance *it, isl_set *threads, const site *s) {
  const piece *of = it->piece;
  int given = AXES + cut_depth_at(of->summary->flow, of->cut, s->block);
  return footprint_and(s->domain,
                       image_of(threads, map_keeping(thread_length(of->summary, of->cut), POINT, given)));
}

/* The guests of a thread's tile take stripes of its matrix, which are far easier to add up there than as
 * threads. So this looks for a site in the host's buffer whose elements name the launch's active threads, one
 * each. */
static const site *naming_site(const region *r, const part *p, const instance *first, const instance *end) {
  for (const instance *it = first; it < end; it++)
    if (end - first == 1 || it->host == NONE || it->piece->cut != NONE || it->piece->owns) return NULL;
  const launch *l = launch_in(r, first), *host = launch_in(r, host_of(p, first));
  EACH (s, l->summary->sites) {
    if (site_buffer(l, s) != site_buffer(host, &host->summary->sites.at[first->site]) || !s->offset ||
        block_depth(l->summary->flow, s->block))
      continue;
    bool names_all = is_function(map_reversed(all_elements(r, l, s)));
    EACH (other, l->summary->sites)
      names_all = names_all &&
                  (!other->writes || footprint_covers(other->domain, domain_of(all_elements(r, l, s)))) &&
                  !block_depth(l->summary->flow, other->block) &&
                  footprint_covers(domain_of(all_elements(r, l, s)), other->domain);
    if (names_all) return s;
  }
  return NULL;
}

static void check_store_is_owned(const region *r, const part *p, const instance *first, const instance *end,
                                 isl_set *const *owned, const site *naming, const site *s) {
  int b = site_buffer(launch_in(r, first), s);
  isl_set *seen = NULL;
  for (const instance *it = first; it < end; it++) {
    if (placement_of(it, s)->omitted) continue;
    insist(loop_holds(it->piece->summary->flow, it->piece->cut, s->block), b,
           "a store outside a cut loop runs in each turn");
    isl_set *points =
        naming ? picked_footprint(r, p, host_of(p, it), it, naming) : points_at(it, owned[it - first], s);
    insist(!footprints_meet(seen, points), b, "a virtual thread is owned twice");
    seen = footprint_or(seen, points);
  }
  insist(footprint_covers(seen, naming ? site_footprint(r, launch_in(r, first), naming) : s->domain) ||
             set_is_empty(s->domain),
         b, "a virtual thread does not run");
}

/* An instance that only recomputes a thread skips its accesses that write memory, so their results are lost.
 */
static void check_recomputation(const region *r, const part *p, const instance *it) {
  const summary *s = it->piece->summary;
  if (!it->piece->owns && !(runs_by_cell(it->piece) && recomputes_cells(p))) return;
  EACH (at, s->sites)
    insist(at->movable || !at->writes ||
               (!LLVMGetFirstUse(s->flow->nodes.at[at->node].value) && at->field != ANYWHERE),
           site_buffer(launch_in(r, it), at), "a recomputed thread uses an atomic's result");
  EACH (store, s->sites)
    EACH (load, s->sites) {
      int b = site_buffer(launch_in(r, it), store);
      if (store->writes && !load->writes && placement_of(it, store)->in_memory &&
          placement_of(it, load)->in_memory && b == site_buffer(launch_in(r, it), load))
        insist(b != NONE && !footprints_meet(site_footprint(r, launch_in(r, it), store),
                                             site_footprint(r, launch_in(r, it), load)),
               b, "a recomputed thread loads what its owner stores");
    }
}

static void check_order_of_pieces(const region *r, const part *p, const instance *a, isl_set *threads_of_a,
                                  const instance *b, isl_set *threads_of_b) {
  const launch *l = launch_in(r, a);
  const flow *f = l->summary->flow;
  EACH (first, l->summary->sites)
    EACH (second, l->summary->sites) {
      int common = site_buffer(l, first);
      if ((!first->writes && !second->writes) || common != site_buffer(l, second) ||
          !is_live(r, p, a, first) || !is_live(r, p, b, second))
        continue;
      if (a->host == NONE && b->host == NONE && runs_by_cell(a->piece) && runs_by_cell(b->piece) &&
          first->node < second->node &&
          common_loop(f, f->blocks.at[first->block].loop, second->block) == NONE &&
          placement_of(a, first)->taps.count && placement_of(b, second)->taps.count)
        continue;
      isl_set *from = points_at(a, threads_of_a, first), *to = points_at(b, threads_of_b, second);
      if (!from || !to) continue;
      insist(common != NONE, NONE, "a launch of unknown reach is cut into pieces");
      isl_map *pairs =
          map_meeting(map_on(all_elements(r, l, first), from), map_on(all_elements(r, l, second), to));
      insist(map_is_empty(map_and(pairs, map_keeping(POINT, POINT, AXES))), common,
             "the pieces of a thread change its order");
    }
}

static void check_launch(const region *r, const part *p, const instance *first, const instance *end) {
  const launch *l = launch_in(r, first);
  isl_set **owned = NEW(isl_set *, end - first), *all = NULL;
  const site *naming = naming_site(r, p, first, end);
  for (const instance *it = first; it < end; it++) {
    owned[it - first] = check_spread(p, it);
    insist(can_cut(r, l, variant_of(r, p, it, NULL)->slice), NONE,
           "a loop is cut whose turns depend on each other");
    check_recomputation(r, p, it);
    for (const instance *earlier = first; earlier < it; earlier++)
      if (!naming || footprints_meet(picked_footprint(r, p, host_of(p, earlier), earlier, naming),
                                     picked_footprint(r, p, host_of(p, it), it, naming)))
        check_order_of_pieces(r, p, earlier, owned[earlier - first], it, owned[it - first]);
    if (l->summary->traps) all = footprint_or(all, owned[it - first]);
  }
  EACH (s, l->summary->sites)
    if (s->writes) check_store_is_owned(r, p, first, end, owned, naming, s);
  insist(!l->summary->traps || footprint_covers(all, existing_threads(l->summary, NONE)), NONE,
         "a thread that may trap does not run");
}

void check_ownership(const region *r, const part *p) {
  for (const instance *first = p->instances.at; first && first <= LAST(p->instances);
       first = end_of_launch(p, first))
    check_launch(r, p, first, end_of_launch(p, first));
}
