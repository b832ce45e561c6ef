/* Decides, for each site of a block schedule, between memory, registers and shared memory.
 *
 * A load goes on chip if earlier launches are sure to have put all that it reads there. Every store then
 * keeps the chip up to date, and goes to memory too if anyone may read it there. An array belongs to a
 * thread, to one visit of a port, or to a block; an element's slot is its distance from the first that the
 * owner reaches, with regular gaps squeezed out. */
#include "plan/blocks.h"

enum { MOST_PRIVATE_BYTES = 256, MOST_PRIVATE_TOTAL = 512 };

/* How many of a visit's coordinates name the owner of an array. */
enum { BY_BLOCK = AXES, BY_THREAD = REAL, BY_VISIT = REPEAT };

typedef struct use {
  instance *instance;
  const site *site;
  placement *place;
  isl_set *footprint;
} use;

typedef LIST(use) use_list;

typedef struct placing {
  const planner *p;
  block_plan *plan;
  const group *g;
  int buffer;
  use_list uses;
  bool may_keep_loads; /* a load from memory may leave its value on chip for later launches */
  int owner;
} placing;

/* Whether a store may come before a load of the same elements. */
static bool may_feed(const region *r, const use *store, const use *load) {
  if (!store->site->writes || !load->site->reads || store->instance->launch > load->instance->launch ||
      !footprints_meet(store->footprint, load->footprint))
    return false;
  if (store->instance->launch < load->instance->launch || store->site->node <= load->site->node) return true;
  /* An update in place, of a new element in each turn, does not. */
  const launch *l = launch_in(r, load->instance);
  const flow *f = l->summary->flow;
  if (common_loop(f, f->blocks.at[load->site->block].loop, store->site->block) < 0) return false;
  isl_map *loaded = all_elements(r, l, load->site);
  return store->site->block != load->site->block ||
         !holds(isl_map_is_equal(loaded, all_elements(r, l, store->site))) ||
         !is_function(map_reversed(loaded));
}

static void choose_loads(placing *it, bool use_chip) {
  EACH (load, it->uses) {
    isl_set *on_chip = NULL;
    EACH (earlier, it->uses)
      if (earlier->instance->launch < load->instance->launch && earlier->site->must &&
          (earlier->site->writes || it->may_keep_loads))
        on_chip = footprint_or(on_chip, earlier->footprint);
    bool served = use_chip && !load->site->writes && !footprint_minus(load->footprint, on_chip);
    *load->place = (placement){.in_memory = !served, .on_chip = served};
  }
  EACH (source, it->uses)
    EACH (load, it->uses) {
      if (load->place->in_memory || load->site->writes || !source->place->in_memory ||
          !footprints_meet(source->footprint, load->footprint))
        continue;
      source->place->on_chip |= source->site->writes ? source->instance->launch <= load->instance->launch
                                                     : it->may_keep_loads && source->site->must &&
                                                           source->instance->launch < load->instance->launch;
    }
}

static void choose_stores(placing *it) {
  const region *r = it->p->region;
  bool is_live = is_live_after(r, it->g->launches, it->buffer);
  EACH (store, it->uses) {
    if (!store->site->writes || !store->site->movable) continue;
    isl_set *surviving = is_live ? store->footprint : NULL;
    bool is_read = false;
    EACH (other, it->uses) {
      if (other->instance->launch > store->instance->launch && other->site->writes && other->site->must &&
          other->site->movable)
        surviving = footprint_minus(surviving, other->footprint);
      is_read |= other->site->reads && other->place->in_memory && may_feed(r, store, other);
    }
    store->place->in_memory = surviving || is_read;
  }
}

/* Runs of `width` elements, `stride` apart. */
typedef struct pattern {
  isl_map *first; /* owner to element */
  int64_t width, stride, elements;
} pattern;

static int64_t least_of(isl_set *set) { return set_bounds(set, 0).low; }

static pattern find_pattern(isl_map *reached) {
  if (!is_function(map_reversed(reached))) return (pattern){0};
  isl_map *first = map_simplified(ISL1(map_lexmin, reached));
  isl_set *distances =
      set_simplified(KEEP(isl_map_range(isl_map_sum(COPY(reached), isl_map_neg(COPY(first))))));
  interval span = set_bounds(distances, 0);
  pattern dense = {first, span.high, span.high, span.high};
  isl_set *gaps = set_minus(set_box(1, &span), distances);
  if (set_is_empty(gaps)) return dense;
  int64_t width = least_of(gaps), stride = least_of(set_within(distances, 0, (interval){width, UNBOUNDED}));
  isl_pw_aff *in_run = KEEP(isl_pw_aff_mod_val(isl_pw_aff_copy(function_variable(1, 0)), isl_number(stride)));
  return set_covers(function_within(in_run, (interval){0, width}), distances)
             ? (pattern){first, width, stride, ceil_divide(span.high, stride) * width}
             : dense;
}

static isl_pw_aff *find_slot(isl_map *element, isl_map *first_of_visit, int64_t width, int64_t stride) {
  isl_pw_aff *distance = function_variable(1, 0);
  isl_pw_aff *squeezed =
      ISL2(pw_aff_sub, distance, function_scale(function_floor_divide(distance, stride), stride - width));
  isl_map *slot =
      map_then(ISL2(map_sum, element, ISL1(map_neg, first_of_visit)), map_of_functions(1, &squeezed));
  isl_pw_aff *function = function_of_map(slot, 0);
  return function_given(function, ISL1(pw_aff_domain, function));
}

/* The port whose visits a site follows: its instance's, or one of its own launch that reaches the same
 * elements. */
static int port_of(const placing *it, const use *one) {
  const region *r = it->p->region;
  const launch *l = launch_in(r, one->instance);
  EACH (guest, it->plan->instances) {
    if (one->instance->port >= 0 || guest->port < 0 || guest->position != one->instance->launch) continue;
    const site *port = &l->summary->sites.at[guest->port];
    if (l->summary->flow->blocks.at[port->block].loop == l->summary->flow->blocks.at[one->site->block].loop &&
        port->offset && holds(isl_map_is_equal(first_element(r, l, port), first_element(r, l, one->site))))
      return guest->port;
  }
  return one->instance->port;
}

/* Registers have no addresses, so every counter in a slot must become a constant. */
static void unroll_for(const region *r, const block_plan *plan, const use *one) {
  if (holds(isl_pw_aff_involves_dims(one->place->slot, isl_dim_in, 0, REAL)) ||
      (one->instance->repeats > MOST_UNROLLED_REPEATS &&
       holds(isl_pw_aff_involves_dims(one->place->slot, isl_dim_in, REPEAT, 1))))
    refuse("its slots differ between threads");
  EACH (host, plan->instances) {
    if (host->launch != one->instance->position || !host->resident) continue;
    const summary *s = launch_in(r, host)->summary;
    int b = one->instance->port < 0 ? one->site->block : s->sites.at[one->instance->port].block;
    for (int l = s->flow->blocks.at[b].loop; l >= 0; l = s->flow->loops.at[l].parent) {
      int depth = loop_depth(s->flow, l);
      if (depth > COUNTERS ||
          !holds(isl_pw_aff_involves_dims(one->place->slot, isl_dim_in, REAL + depth - 1, 1)))
        continue;
      if (s->turns[l] > MOST_PRIVATE_BYTES) refuse("its loop is too long to unroll");
      host->unrolling[l] = UNROLLED;
    }
  }
}

static void add_array(placing *it, use_list members) {
  const region *r = it->p->region;
  block_plan *plan = it->plan;
  isl_map *owner = map_keeping(VISIT, it->owner, it->owner), *reached = NULL;
  EACH (one, members)
    reached = map_or(reached, map_then(map_reversed(owner), visit_elements(r, one->instance, one->site)));
  pattern found = REMEMBERED(find_pattern(reached), (intptr_t)reached);
  int64_t bytes = found.elements * r->buffers.at[it->buffer].unit, private_total = bytes;
  EACH (array, plan->arrays) private_total += array->shared ? 0 : array->bytes;
  /* Shared memory beyond a quarter of a processor's would cost more in occupancy than it saves. */
  int64_t shared_room =
      (it->p->options->always ? it->p->device->shared_per_block : it->p->device->shared_per_processor / 4) -
      plan->shared_bytes;
  if (!bytes || (it->owner == BY_BLOCK ? bytes > shared_room
                                       : bytes > MOST_PRIVATE_BYTES >> it->g->caution ||
                                             private_total > MOST_PRIVATE_TOTAL >> it->g->caution))
    refuse("it does not fit");
  EACH (one, members) {
    isl_map *element = visit_first_element(r, one->instance, one->site),
            *first = map_then(owner, found.first);
    one->place->array = plan->arrays.count;
    one->place->slot = REMEMBERED(find_slot(element, first, found.width, found.stride), (intptr_t)element,
                                  (intptr_t)first, found.width, found.stride);
    /* A site that spans a gap would come apart. */
    if (one->site->size > found.width * r->buffers.at[it->buffer].unit) refuse("it does not fit");
  }
  if (it->owner != BY_BLOCK)
    EACH (one, members) unroll_for(r, plan, one);
  PUSH(plan->arrays, (chip_array){it->owner == BY_BLOCK, (int)bytes, plan->shared_bytes});
  if (it->owner == BY_BLOCK) plan->shared_bytes += (int)round_up(bytes, SHARED_ALIGNMENT);
}

static void place_on_chip(void *context) {
  placing *it = context;
  choose_loads(it, true);
  bool *done = NEW(bool, it->uses.count);
  isl_set *taken = NULL;
  for (int first = 0; first < it->uses.count; first++) {
    if (done[first] || !it->uses.at[first].place->on_chip) continue;
    use_list members = {0};
    isl_set *elements = NULL;
    EACH (one, it->uses) {
      if (!one->place->on_chip) continue;
      if (it->owner == BY_VISIT && port_of(it, one) < 0) refuse("it is used away from the ports");
      if (it->owner == BY_VISIT && (port_of(it, one) != port_of(it, &it->uses.at[first]) ||
                                    one->instance->position != it->uses.at[first].instance->position))
        continue;
      if (!one->site->movable || !one->site->offset ||
          !is_function(visit_first_element(it->p->region, one->instance, one->site)))
        refuse("its address is not known");
      done[one - it->uses.at] = true;
      elements =
          footprint_or(elements, ISL1(map_range, visit_elements(it->p->region, one->instance, one->site)));
      PUSH(members, *one);
    }
    if (footprints_meet(taken, elements)) refuse("ports share its elements");
    taken = it->owner == BY_VISIT ? footprint_or(taken, elements) : NULL;
    add_array(it, members);
  }
}

static kfjit_place place_buffer(placing *it) {
  bool attached = false, written = false;
  EACH (one, it->plan->instances) attached |= one->port >= 0;
  EACH (one, it->uses) written |= one->site->writes;
  int arrays = it->plan->arrays.count;
  /* Keeping a load orders it before other loads, which only a thread's own sequence of launches does for
   * free. */
  const struct {
    int owner;
    bool keep_loads, applies;
  } ways[] = {{BY_VISIT, false, attached && written},
              {BY_THREAD, true, !attached},
              {BY_THREAD, false, written},
              {BY_BLOCK, false, written}};
  for (size_t i = 0; i < KF_COUNT(ways); i++) {
    it->owner = ways[i].owner, it->may_keep_loads = ways[i].keep_loads;
    if (ways[i].applies && !attempt(place_on_chip, it).reason)
      return it->plan->arrays.count == arrays ? KFJIT_IN_MEMORY
             : it->owner == BY_BLOCK          ? KFJIT_IN_SHARED
                                              : KFJIT_IN_REGISTERS;
    it->plan->arrays.count = arrays;
  }
  choose_loads(it, false);
  return KFJIT_IN_MEMORY;
}

static void place_uses(placing *it, bool blind, part *described) {
  const region *r = it->p->region;
  isl_set *written = group_footprint(r, it->g->launches, it->buffer, MAY_WRITE);
  bool stored = false;
  EACH (one, it->plan->instances)
    EACH (s, launch_in(r, one)->summary->sites) {
      if (site_buffer(launch_in(r, one), s) != it->buffer) continue;
      PUSH(it->uses, (use){one, s, &one->sites[s - launch_in(r, one)->summary->sites.at],
                           site_footprint(r, launch_in(r, one), s)});
    }
  kfjit_place place = blind ? KFJIT_IN_MEMORY : place_buffer(it);
  if (written && !blind) choose_stores(it);
  EACH (one, it->uses) {
    one->place->invariant = !blind && !footprints_meet(one->footprint, written);
    stored |= one->site->writes && one->place->in_memory;
  }
  if (written) PUSH(described->outcomes, (outcome){it->buffer, place, stored});
}

void place_sites(const planner *p, block_plan *plan, const group *g, part *described) {
  bool blind = false;
  EACH (one, plan->instances) {
    const launch *l = launch_in(p->region, one);
    one->sites = NEW(placement, l->summary->sites.count);
    one->unrolling = NEW(int, l->summary->flow->loops.count);
    for (int i = 0; i < l->summary->sites.count; i++) one->sites[i].in_memory = true;
    plan->shared_bytes =
        MAX(plan->shared_bytes, (int)round_up(shared_bytes_of(l->summary), SHARED_ALIGNMENT));
    blind |= l->reads_anywhere || l->writes_anywhere;
  }
  int_list buffers = buffers_of(p->region, g->launches);
  EACH (b, buffers) place_uses(&(placing){p, plan, g, *b, .owner = BY_THREAD}, blind, described);
}
