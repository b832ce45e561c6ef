/* That an array of slots is a faithful copy. For each holder, a slot stands for one element and an element
 * has one slot, so no slot is overwritten while it is needed. And whoever loads an element from its slot is
 * the holder that each earlier store of that element went to, as its owner or by recomputing it.
 *
 * The subtle case is an array that is held by a turn: the next turn uses the same registers for other
 * elements. That is safe only if all of its sites are in the same loop of one host, so that turns do not
 * interleave. */
#include "check/rules.h"

typedef struct use {
  const instance *instance;
  const site *site;
} use;

typedef LIST(use) use_list;

static isl_map *holder_of(const array *a) { return map_keeping(VISIT, a->holder, a->holder); }

/* [holder, element, slot] for each of the `length` elements that a site moves. */
static isl_set *find_slot_entries(const array *a, isl_map *first_element, isl_pw_aff *slot, int length) {
  isl_set *first =
      range_of(ISL2(map_flat_range_product, ISL2(map_flat_range_product, holder_of(a), first_element),
                    map_of_functions(1, &slot)));
  first = ISL1(set_detect_equalities, first);
  if (length == 1) return first;
  int dimensions = (int)a->holder + 2;
  isl_set *steps = set_at_zero(set_within(set_universe(dimensions), (int)a->holder, (interval){0, length}), 0,
                               (int)a->holder);
  steps = KEEP(isl_set_equate(COPY(steps), isl_dim_set, (int)a->holder, isl_dim_set, (int)a->holder + 1));
  return ISL2(set_sum, first, steps);
}

/* Whether the holder and one of the last two dimensions decide the other. */
static bool decides(isl_set *entries, int holder_length, int decided) {
  isl_map *map = isl_map_move_dims(isl_map_from_domain(COPY(entries)), isl_dim_out, 0, isl_dim_in,
                                   holder_length + decided, 1);
  return is_function(KEEP(map));
}

static void check_addressing(const region *r, const part *p, const array *a, use_list uses) {
  int unit = r->buffers.at[a->buffer].unit;
  isl_set *all = NULL;
  EACH (u, uses) {
    isl_map *element = visit_first_element(r, p, u->instance, u->site);
    isl_pw_aff *slot = placement_of(u->instance, u->site)->slot;
    int length = u->site->size / unit;
    insist(REMEMBERED(set_covers(ISL1(pw_aff_domain, slot), domain_of(element)), (intptr_t)slot,
                      (intptr_t)element),
           a->buffer, "a visit has no slot");
    isl_set *entries = REMEMBERED(find_slot_entries(a, element, slot, length), (intptr_t)element,
                                  (intptr_t)slot, length, a->holder);
    interval slots = set_bounds(entries, (int)a->holder + 1);
    insist(!interval_size(slots) || interval_covers((interval){0, a->bytes / unit}, slots), a->buffer,
           "a slot lies outside its array");
    all = footprint_or(all, entries);
  }
  insist(!all || REMEMBERED(decides(all, a->holder, 0) && decides(all, a->holder, 1), (intptr_t)all),
         a->buffer, "a slot is overwritten while it is needed, or an element has two");
}

static void check_turns_do_not_interleave(const part *p, const array *a, use_list uses) {
  int host = NONE, common = NONE;
  EACH (u, uses) {
    int at = u->instance->host == NONE ? (int)(u->instance - p->instances.at) : u->instance->host;
    const piece *of_host = p->instances.at[at].piece;
    const site *s = u->instance->host == NONE ? u->site : &of_host->summary->sites.at[u->instance->site];
    int around = of_host->summary->flow->blocks.at[s->block].loop;
    insist(is_resident(of_host) && (u == uses.at || (at == host && around == common)), a->buffer,
           "an array that is held by a turn is used in another loop");
    host = at, common = around;
  }
}

static bool fills_slot(const use *u) {
  return u->site->writes || placement_of(u->instance, u->site)->in_memory;
}

/* Holder to the elements that it reaches. */
static isl_map *held_elements(const region *r, const part *p, const array *a, const use *u) {
  return map_then(map_reversed(holder_of(a)), visit_elements(r, p, u->instance, u->site));
}

static void check_holder_has_element(const region *r, const part *p, const array *a, use_list uses,
                                     const use *source, const use *load) {
  if (!footprints_meet(site_footprint(r, launch_in(r, source->instance), source->site),
                       site_footprint(r, launch_in(r, load->instance), load->site)))
    return;
  isl_map *stored = visit_elements(r, p, source->instance, source->site);
  if (map_is_within(map_meeting(stored, visit_elements(r, p, load->instance, load->site)),
                    map_keeping(VISIT, VISIT, a->holder)))
    return;
  isl_map *held = NULL;
  EACH (u, uses)
    if (u->site == source->site && u->instance->launches.at[0] == source->instance->launches.at[0] &&
        fills_slot(u))
      held = map_or(held, held_elements(r, p, a, u));
  insist(map_is_within(ISL2(map_intersect_range, held_elements(r, p, a, load), range_of(stored)), held),
         a->buffer, "a load's slot was filled by another thread or block");
}

void check_slots(const region *r, const part *p) {
  EACH (a, p->arrays) {
    if (has_cells(a)) continue;
    use_list uses = {0};
    EACH (it, p->instances)
      EACH (s, it->piece->summary->sites)
        if (placement_of(it, s)->array == a - p->arrays.at && is_live(r, p, it, s))
          PUSH(uses, (use){.instance = it, .site = s});
    check_addressing(r, p, a, uses);
    if (a->holder == HELD_BY_TURN) check_turns_do_not_interleave(p, a, uses);
    EACH (source, uses)
      EACH (load, uses)
        if (fills_slot(source) && !fills_slot(load) &&
            source->instance->launches.at[0] <= load->instance->launches.at[0])
          check_holder_has_element(r, p, a, uses, source, load);
  }
}
