/* Emits a tile pass twice over: for interior tiles, where the plan has decided every guard, and for the rest.
 * A site becomes a move from or to the registers of its tap. Where it has several taps, the plan's condition
 * picks one, or else the address that the kernel itself computes. */
#include "passes/tile.h"

#include <stdlib.h>
#include <string.h>

LLVMValueRef element_slot(patch *p, const holding *h, cell c, int inner) {
  void **slot = MEMO((intptr_t)p, (intptr_t)h, c.at[0], c.at[1], c.at[2]);
  if (!*slot) *slot = emit_private(p->e, (int)h->layout->pitch[0] * unit_of(p, h));
  return emit_offset(p->e, *slot, literal(p->e, (int64_t)inner * unit_of(p, h)));
}

cell swept_cell(const patch *p, cell c, int rows) {
  if (p->pass->shape.sweep) c.at[p->pass->frame->axes - 1] += rows;
  return c;
}

cell tapped_cell(const patch *p, cell c, const tap *t) {
  for (int axis = 0; axis < AXES; axis++) c.at[axis] += tap_distance(p->pass->frame, t, axis);
  return c;
}

void grid_point(patch *p, cell c, integer point[POINT]) {
  emitter *e = p->e;
  const frame *f = p->pass->frame;
  for (int d = 0; d < POINT; d++) {
    point[d] = d < f->axes ? plus(e, p->first[d], literal(e, c.at[d])) : literal(e, 0);
    if (d >= f->axes || !f->wraps[d] || p->interior) continue;
    int64_t ring = interval_size(f->box[d]);
    integer ahead =
        plus(e, point[d],
             size_of(e, round_up(interval_size(tile_span(p->pass, d)) + MOST_REACH, ring) - f->box[d].low));
    point[d] = plus(e, remainder_of(e, ahead, size_of(e, ring)), size_of(e, f->box[d].low));
  }
}

LLVMValueRef clear_of(patch *p, cell c, const rim *margin) {
  emitter *e = p->e;
  LLVMValueRef clear = NULL;
  for (int axis = 0; axis < AXES; axis++) {
    int low = margin->side[axis][0] - c.at[axis],
        high = tile_side(p->pass, axis) - margin->side[axis][1] - c.at[axis];
    if (is_swept(p->pass, axis)) {
      clear = both(e, clear,
                   within(e, plus(e, p->local[axis], literal(e, c.at[axis])), literal(e, low + c.at[axis]),
                          size_of(e, high + c.at[axis])));
      continue;
    }
    if (low > 0) clear = both(e, clear, compare(e, LLVMIntSGE, p->local[axis], literal(e, low)));
    if (high <= p->local[axis].bound)
      clear = both(e, clear, compare(e, LLVMIntSLT, p->local[axis], literal(e, high)));
  }
  return clear;
}

/* One virtual thread of a stage. */
typedef struct visit {
  patch *p;
  const variant *variant;
  cell cell;
  integer point[POINT];   /* of the cell */
  LLVMValueRef condition; /* still to be applied to stores, because the body runs regardless */
} visit;

static LLVMValueRef takes_tap(instance_code *code, const holding *h, const site *s, const tap *t,
                              LLVMValueRef address) {
  visit *v = code->context;
  emitter *e = code->emitter;
  integer point[POINT + s->choices.count];
  for (int d = 0; d < POINT; d++)
    point[d] = d < AXES ? v->point[d]
               : d < AXES + block_depth(launch_of(code)->summary->flow, s->block) && code->point[d].value
                   ? code->point[d]
                   : literal(e, 0);
  for (int i = 0; s->steered && i < s->choices.count; i++) {
    LLVMValueRef choice = code->values[chosen_value(launch_of(code)->summary->flow, s->choices.at[i])];
    point[POINT + i] = (integer){LLVMBuildIntCast2(e->code, choice, int_type(e, 32), false, ""), INT16_MAX};
  }
  LLVMValueRef possible = emit_membership(e, t->test, point);
  if (s->offset || s->steered) return possible;
  int64_t beyond = t->inner;
  for (int axis = 0; axis < AXES; axis++) beyond += t->delta[axis] * h->layout->pitch[axis];
  LLVMValueRef tapped =
      element_address(v->p, h, AT_HOME, plus(e, element_index(v->p, h, point, 0), size_of(e, beyond)));
  /* The low halves tell apart anything this close, and spare the 64-bit arithmetic. */
  LLVMTypeRef type = int_type(e, interval_size(s->extent) > INT32_MAX ? 64 : 32);
  LLVMValueRef wanted = LLVMBuildPtrToInt(e->code, address, type, "");
  return both(e, possible,
              LLVMBuildICmp(e->code, LLVMIntEQ, wanted, LLVMBuildPtrToInt(e->code, tapped, type, ""), ""));
}

static LLVMValueRef access_cell(instance_code *code, int at, LLVMValueRef address, LLVMValueRef stored) {
  visit *v = code->context;
  emitter *e = code->emitter;
  const summary *of = launch_of(code)->summary;
  const site *s = &of->sites.at[at];
  tap_list taps = v->variant->taps[at];
  if (!taps.count) return emit_original_access(code, at, address, stored, true);
  const holding *h = holding_of(v->p->pass, site_buffer(launch_of(code), s));
  int unit = unit_of(v->p, h);
  LLVMValueRef result = NULL;
  EACH (t, taps) {
    LLVMValueRef taken =
        taps.count > 1 && (stored || result || s->offset) ? takes_tap(code, h, s, t, address) : NULL;
    if (taken && LLVMIsNull(taken)) continue;
    LLVMValueRef slot = element_slot(v->p, h, tapped_cell(v->p, v->cell, t), t->inner);
    if (!stored) {
      LLVMValueRef loaded = emit_load(e, LLVMTypeOf(of->flow->nodes.at[s->node].value), slot, unit);
      result = taken && result ? LLVMBuildSelect(e->code, taken, loaded, result, "") : loaded;
      continue;
    }
    taken = both(e, taken, v->condition);
    emit_store(e,
               taken
                   ? LLVMBuildSelect(e->code, taken, stored, emit_load(e, LLVMTypeOf(stored), slot, unit), "")
                   : stored,
               slot, unit);
    if (!h->through) continue;
    LLVMBasicBlockRef after = begin_if(e, taken);
    emit_store(e, stored, element_address(v->p, h, AT_HOME, element_index(v->p, h, v->point, t->inner)),
               unit);
    end_if(e, after);
  }
  return result || stored ? result : LLVMConstNull(LLVMTypeOf(of->flow->nodes.at[s->node].value));
}

static void emit_stage(patch *p, int n, LLVMValueRef turn) {
  emitter *e = p->e;
  const tile_pass *pass = p->pass;
  const stage *s = &pass->stages.at[n];
  const variant *chosen = variant_of(p, s);
  if (!chosen->slice) return;
  exchange_ghosts(p, s);
  int_list launches = {0};
  for (int i = 0; i < (turn ? pass->turns : 1); i++)
    PUSH(launches, pass->stages.at[n + i * pass->period].launch);
  EACH (c, p->cells) {
    visit v = {p, chosen, stage_cell(p, s, *c), .condition = NULL};
    instance_code code = {e,
                          launches,
                          turn,
                          chosen->slice,
                          chosen->speculable,
                          chosen->unrolling,
                          .access = access_cell,
                          .context = &v};
    grid_point(p, v.cell, v.point);
    LLVMValueRef runs = chosen->condition ? emit_membership(e, chosen->condition, v.point) : NULL;
    if (s->piece->sensitive) runs = both(e, runs, clear_of(p, v.cell, &pass->stale[n]));
    if (chosen->speculable) v.condition = runs;
    LLVMBasicBlockRef after = begin_if(e, chosen->speculable ? NULL : runs);
    for (int d = 0;
         chosen->slice->needs_point && d < AXES + loop_depth(s->piece->summary->flow, s->piece->cut); d++)
      code.point[d] = emit_function(e, function_of_map(s->piece->thread, d), v.point, false);
    emit_instance(&code);
    end_if(e, after);
  }
  EACH (t, s->taps) p->versions[holding_of(pass, t->buffer) - pass->holdings.at] += t->site->writes;
}

/* Two areas in turn need no barrier between a read and the next write, if the turns come out even. */
static void close_loop(patch *p, int exchanges_before, integer turn, int turns) {
  if ((p->exchanges - exchanges_before) % 2) emit_barrier(p->e, TEAM_BLOCK);
  end_loop(p->e, turn, size_of(p->e, turns));
}

static void emit_time_loop(patch *p) {
  const tile_pass *pass = p->pass;
  for (int i = 0; i < pass->holdings.count; i++) p->versions[i]++;
  int exchanges_before = p->exchanges;
  integer turn = begin_loop(p->e, pass->turns);
  for (int n = pass->loop_start; n < pass->loop_start + pass->period; n++) emit_stage(p, n, turn.value);
  close_loop(p, exchanges_before, turn, pass->turns);
}

static void emit_patch(patch *p) {
  const tile_pass *pass = p->pass;
  EACH (h, pass->holdings)
    if (p->interior ? h->loaded_inside : h->loaded) load_patch(p, h);
  EACH (h, pass->holdings)
    if (p->interior && h->loaded_inside && pass->tiles_ahead) prefetch_patch(p, h);
  for (int n = 0; n < pass->stages.count; n++) {
    if (pass->turns && !pass->shape.sweep && n == pass->loop_start)
      emit_time_loop(p), n += pass->turns * pass->period - 1;
    else
      emit_stage(p, n, NULL);
  }
  EACH (h, pass->holdings)
    if (h->stored) store_patch(p, h);
}

static void emit_sweep(patch *p) {
  emitter *e = p->e;
  const tile_pass *pass = p->pass;
  int axis = pass->frame->axes - 1;
  integer step = begin_loop(e, sweep_steps(pass));
  p->local[axis] =
      plus(e, times(e, step, literal(e, pass->shape.patch[axis])), literal(e, -sweep_warm_up(pass)));
  p->first[axis] = plus(e, p->first[axis], p->local[axis]);
  emit_patch(p);
  EACH (h, pass->holdings) advance_patch(p, h);
  close_loop(p, 0, step, sweep_steps(pass));
}

static void emit_path(const patch *common, bool interior) {
  patch *p = scope_copy(common, sizeof *common);
  p->interior = interior;
  p->versions = NEW(int, p->pass->holdings.count);
  EACH (s, p->pass->stages) p->area_bytes = MAX(p->area_bytes, exchange_bytes(p, s));
  (p->pass->shape.sweep ? emit_sweep : emit_patch)(p);
}

static bool trades_cells(const tile_pass *pass) {
  EACH (h, pass->holdings)
    if (h->written && memcmp(&h->ghosts, &(rim){0}, sizeof(rim)) != 0) return true;
  return false;
}

void emit_tiles(emitter *e, const tile_pass *pass) {
  const tile_shape *shape = &pass->shape;
  const frame *f = pass->frame;
  patch p = {.e = e, .pass = pass};
  integer tiles[AXES], threads[AXES], tile[AXES];
  for (int axis = 0; axis < AXES; axis++) {
    tiles[axis] =
        axis < f->axes - 1 ? size_of(e, tile_count(pass, axis)) : literal(e, axis < f->axes ? 2 : 1);
    threads[axis] = literal(e, shape->threads[axis]);
  }
  split_index(e, e->block, tiles, tile);
  split_index(e, e->thread, threads, p.thread);
  for (int z = 0; z < shape->patch[2]; z++)
    for (int y = 0; y < shape->patch[1]; y++)
      for (int x = 0; x < shape->patch[0]; x++) PUSH(p.cells, (cell){{x, y, z}});
  /* Threads that trade cells must take the same path; others can each choose. */
  bool together = trades_cells(pass), has_interior = true;
  LLVMValueRef inside = NULL;
  for (int axis = 0; axis < AXES; axis++) {
    p.local[axis] = times(e, p.thread[axis], literal(e, shape->patch[axis]));
    if (axis >= f->axes) continue;
    integer corner = plus(
        e,
        times(e, tile[axis],
              (is_swept(pass, axis) ? size_of(e, tile_step(pass, axis)) : literal(e, tile_step(pass, axis)))),
        size_of(e, first_cell(pass, axis) - halo_side(pass, axis, 0)));
    p.first[axis] = plus(e, corner, p.local[axis]);
    interval span = together ? tile_span(pass, axis) : (interval){0, shape->patch[axis]};
    has_interior &= interval_size(f->interior[axis]) >= interval_size(span);
    inside = both(e, inside,
                  within(e, together ? corner : p.first[axis], size_of(e, f->interior[axis].low - span.low),
                         size_of(e, f->interior[axis].high - span.high + 1)));
  }
  LLVMBasicBlockRef after = begin_if(e, has_interior ? inside : NULL);
  if (has_interior) {
    emit_path(&p, true);
    after = begin_else(e, after);
  }
  emit_path(&p, false);
  end_if(e, after);
}
