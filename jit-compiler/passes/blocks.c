/* Emits a block schedule: the instances in order, with those attached to a site emitted around it, inside the
 * host's loops. */
#include "plan/blocks.h"
#include "passes/instance.h"
#include "passes/passes.h"

#include <string.h>

typedef struct block_code {
  emitter *e;
  const block_plan *plan;
  integer thread_index[AXES], block_index[AXES], global_index[AXES];
  LLVMValueRef *arrays;
} block_code;

typedef struct visit {
  block_code *b;
  const instance *instance;
  integer at[VISIT];
} visit;

static void emit_visits(block_code *b, const instance *it, const integer *point, isl_set *context);

static isl_set *visits_to(const instance *host, const site *port) {
  return REMEMBERED(
      set_free_dimensions(
          ISL1(set_detect_equalities, ISL2(set_apply, port->domain, map_reversed(host->points))), REPEAT, 1),
      (intptr_t)host->points, (intptr_t)port);
}

static void emit_guests(const visit *host, int at, const site *port, bool after) {
  EACH (it, host->b->plan->instances)
    if (it->port == at && it->position == host->instance->launch && (it->launch > it->position) == after)
      emit_visits(host->b, it, host->at, visits_to(host->instance, port));
}

static LLVMValueRef access_site(instance_code *code, int at, LLVMValueRef address, LLVMValueRef stored) {
  emitter *e = code->emitter;
  const launch *l = launch_of(code);
  const site *s = &l->summary->sites.at[at];
  visit v = *(visit *)code->context;
  const placement *place = &v.instance->sites[at];
  for (int d = 0; v.instance->resident && d < block_depth(l->summary->flow, s->block); d++)
    v.at[REAL + d] = code->point[AXES + d];
  emit_guests(&v, at, s, false);
  const buffer *b = site_buffer(l, s) < 0 ? NULL : &e->region->buffers.at[site_buffer(l, s)];
  if (place->element)
    address =
        emit_element(e, emit_pointer(e, (kfjit_word){KFJIT_WORD_VALUE, b->value, l->fields[s->field].offset}),
                     b->unit, emit_function(e, place->element, v.at, false));
  LLVMValueRef value =
      place->in_memory ? emit_original_access(code, at, address, stored, place->invariant) : NULL;
  if (place->on_chip) {
    LLVMValueRef slot =
        emit_element(e, v.b->arrays[place->array], b->unit, emit_function(e, place->slot, v.at, true));
    if (stored || value)
      emit_store(e, stored ? stored : value, slot, b->unit);
    else
      value = emit_load(e, LLVMTypeOf(l->summary->flow->nodes.at[s->node].value), slot, b->unit);
  }
  emit_guests(&v, at, s, true);
  return value;
}

static void emit_visit(visit v, isl_set *condition) {
  emitter *e = v.b->e;
  const instance *it = v.instance;
  instance_code code = {e,
                        {(int *)&it->launch, 1},
                        NULL,
                        it->slice,
                        false,
                        it->unrolling,
                        .access = access_site,
                        .context = &v};
  LLVMBasicBlockRef after = begin_if(e, condition ? emit_membership(e, condition, v.at) : NULL);
  if (it->resident) {
    memcpy(code.point, v.b->global_index, sizeof v.b->global_index);
  } else if (it->slice->needs_point) {
    integer element = emit_function(e, function_of_map(it->element, 0), v.at, false);
    for (int d = 0; d < isl_map_dim(it->thread, isl_dim_out); d++)
      code.point[d] = emit_function(e, function_of_map(it->thread, d), &element, false);
  }
  if (it->resident && have_same_block(launch_of(&code)->recorded, v.b->plan->anchor->launch))
    code.thread_index = v.b->thread_index, code.block_index = v.b->block_index;
  emit_instance(&code);
  end_if(e, after);
}

/* When an instance runs. Testing once for all repeats, and again only for the last few, leaves the loads of
 * the others free to overlap. */
typedef struct guards {
  isl_set *any, *each;
  int unguarded;
} guards;

static guards find_guards(isl_map *points, int repeats, isl_set *context) {
  isl_set *visits = set_and(ISL1(map_domain, points), context), *any = set_free_dimensions(visits, REPEAT, 1);
  isl_set *possible = set_within(any, REPEAT, (interval){0, repeats}), *skipped = set_minus(possible, visits);
  return (guards){set_given(any, context), set_given(visits, possible),
                  set_is_empty(skipped) ? repeats : (int)set_bounds(skipped, REPEAT).low};
}

static void emit_visits(block_code *b, const instance *it, const integer *point, isl_set *context) {
  enum { CHUNK = 4 };
  emitter *e = b->e;
  guards when =
      REMEMBERED(find_guards(it->points, it->repeats, context), (intptr_t)it->points, (intptr_t)context);
  visit v = {b, it, {{0}}};
  memcpy(v.at, point, sizeof v.at);
  LLVMBasicBlockRef after = begin_if(e, emit_membership(e, when.any, v.at));
  /* A long phase is two loops: one over whole chunks of unguarded repeats, and one over the rest. */
  bool is_long = it->repeats > MOST_UNROLLED_REPEATS;
  for (int first = 0, chunk = CHUNK; first < it->repeats; chunk = 1) {
    int passes = !is_long    ? 1
                 : chunk > 1 ? when.unguarded / chunk
                             : it->repeats - first,
        width = is_long ? chunk : it->repeats;
    if (!passes) continue;
    integer pass = is_long ? begin_loop(e, passes) : literal(e, 0);
    for (int i = 0; i < width; i++) {
      v.at[REPEAT] =
          plus(e, times(e, pass, literal(e, width)), is_long && first ? size_of(e, first) : literal(e, i));
      emit_visit(v, first + (passes - 1) * width + i < when.unguarded ? NULL : when.each);
    }
    if (is_long) end_loop(e, pass, size_of(e, passes));
    first += passes * width;
  }
  end_if(e, after);
}

void emit_blocks(emitter *e, const block_plan *plan) {
  const kfjit_launch *shape = plan->anchor->launch;
  block_code b = {e, plan, .arrays = NEW(LLVMValueRef, plan->arrays.count)};
  integer grid[AXES], threads[AXES];
  for (int axis = 0; axis < AXES; axis++) {
    bool is_last = axis == AXES - 1 || (shape->grid[axis + 1] == 1 && shape->grid[AXES - 1] == 1);
    grid[axis] = is_last ? literal(e, axis && shape->grid[axis] == 1 ? 1 : 2) : size_of(e, shape->grid[axis]);
    threads[axis] = literal(e, shape->block[axis]);
  }
  integer split = literal(e, plan->split),
          first_thread = times(e, remainder_of(e, e->block, split), literal(e, e->thread.bound + 1));
  split_index(e, divided(e, e->block, split), grid, b.block_index);
  split_index(e, plus(e, first_thread, e->thread), threads, b.thread_index);
  for (int axis = 0; axis < AXES; axis++)
    b.global_index[axis] = plus(e, times(e, b.block_index[axis], threads[axis]), b.thread_index[axis]);
  integer lanes = literal(e, lanes_of(shape)), warp = divided(e, b.thread_index[0], lanes),
          lane = remainder_of(e, b.thread_index[0], lanes), none = literal(e, 0);
  integer point[VISIT] = {b.block_index[0],
                          b.block_index[1],
                          b.block_index[2],
                          b.thread_index[2],
                          b.thread_index[1],
                          warp,
                          lane,
                          none,
                          none,
                          none,
                          none};
  EACH (array, plan->arrays)
    b.arrays[array - plan->arrays.at] = array->shared
                                            ? emit_shared(e, array->offset, array->offset + array->bytes)
                                            : emit_private(e, array->bytes);
  isl_set *everyone = set_free_dimensions(ISL1(map_domain, real_points(plan)), REPEAT, 1);
  EACH (it, plan->instances) {
    if (it->port >= 0) continue;
    emit_barrier(e, it->barrier);
    emit_visits(&b, it, point, it->resident ? everyone : set_at_zero(everyone, REAL, COUNTERS));
  }
}
