/* Fills a patch's ghosts from its neighbours' registers: by shuffle along a row that lies within one warp,
 * and otherwise through shared memory. A thread at the tile's rim has no neighbour and gets whatever is
 * there, which reaches only the halo. */
#include "passes/tile.h"

#include <stdlib.h>

typedef struct ghost {
  const holding *holding;
  cell cell, source;
  int inner;
  int distance; /* in threads */
  bool by_shuffle;
  int width;  /* of each thread's place in shared memory, in bytes: a piece of a row moves as one vector */
  int offset; /* of the source in the first thread's place */
  bool publishes; /* the first ghost of a source does */
} ghost;

typedef struct exchange {
  LIST(ghost) ghosts;
  int padding; /* threads on either side of the block whose places exist but are never written */
  int bytes;
} exchange;

static int block_size(const patch *p) { return (int)p->e->thread.bound + 1; }

static void add_ghost(patch *p, exchange *x, ghost it, bool only_stale) {
  const tile_shape *shape = &p->pass->shape;
  bool in_row = shape->threads[0] <= WARP, outside = false;
  for (int axis = 0, stride = 1; axis < AXES; stride *= shape->threads[axis++]) {
    int neighbour = is_swept(p->pass, axis) ? 0 : (int)floor_divide(it.cell.at[axis], shape->patch[axis]);
    it.source.at[axis] = it.cell.at[axis] - neighbour * shape->patch[axis];
    it.distance += neighbour * stride;
    in_row &= !axis || !neighbour;
    outside |= neighbour != 0;
  }
  int64_t version = only_stale ? p->versions[it.holding - p->pass->holdings.at] : (intptr_t)x;
  void **fresh =
      MEMO((intptr_t)p, (intptr_t)it.holding, it.cell.at[0], it.cell.at[1], it.cell.at[2], it.inner, version);
  if (!outside || *fresh) return;
  *fresh = p;
  it.by_shuffle = in_row;
  int unit = unit_of(p, it.holding);
  bool along_row = abs(it.distance) < shape->threads[0] / 2;
  it.width =
      along_row || unit < 4
          ? unit
          : (int)alignment_of((int64_t)shape->patch[0] * cell_bytes(p->e->region, it.holding), VECTOR_BYTES);
  if (!in_row) x->padding = MAX(x->padding, abs(it.distance));
  PUSH(x->ghosts, it);
}

static exchange *plan_exchange(patch *p, const stage *s, bool only_stale) {
  exchange *x = NEW(exchange, 1);
  stage_tap_list taps = taps_of(p->e->region, s, variant_of(p, s));
  EACH (t, taps) {
    const holding *h = holding_of(p->pass, t->buffer);
    for (int inner = t->tap->inner; h->written && inner < t->tap->inner + t->site->size / unit_of(p, h);
         inner++)
      EACH (c, p->cells)
        add_ghost(p, x,
                  (ghost){.holding = h, .cell = tapped_cell(p, stage_cell(p, s, *c), t->tap), .inner = inner},
                  only_stale);
  }
  EACH (it, x->ghosts) {
    if (it->by_shuffle) continue;
    int byte = it->source.at[0] * cell_bytes(p->e->region, it->holding) + it->inner * unit_of(p, it->holding);
    int **start = (int **)MEMO((intptr_t)x, (intptr_t)it->holding, it->width, byte / it->width,
                               it->source.at[1], it->source.at[2]);
    if (!*start) {
      *start = CLONE(&(int){(int)round_up(x->bytes, it->width) + x->padding * it->width});
      x->bytes = **start + (block_size(p) + x->padding) * it->width;
    }
    it->offset = **start + byte % it->width;
    void **published = MEMO((intptr_t)x, it->offset);
    it->publishes = !*published;
    *published = it;
  }
  return x;
}

int exchange_bytes(patch *p, const stage *s) {
  return (int)round_up(plan_exchange(p, s, false)->bytes, VECTOR_BYTES);
}

static LLVMValueRef shuffled(emitter *e, LLVMValueRef value, int distance) {
  LLVMTypeRef type = LLVMTypeOf(value), word = int_type(e, 32);
  LLVMValueRef result = NULL;
  for (unsigned bit = 0; bit < LLVMGetIntTypeWidth(type); bit += 32) {
    LLVMValueRef shift = LLVMConstInt(type, bit, false),
                 part_of = bit ? LLVMBuildLShr(e->code, value, shift, "") : value;
    LLVMValueRef operands[] = {int32(e, -1), LLVMBuildIntCast2(e->code, part_of, word, false, ""),
                               int32(e, abs(distance)), int32(e, distance > 0 ? WARP - 1 : 0)};
    LLVMValueRef received = emit_call(
        e, distance > 0 ? "llvm.nvvm.shfl.sync.down.i32" : "llvm.nvvm.shfl.sync.up.i32", word, operands, 4);
    received = LLVMBuildIntCast2(e->code, received, type, false, "");
    result = bit ? LLVMBuildOr(e->code, result, LLVMBuildShl(e->code, received, shift, ""), "") : received;
  }
  return result;
}

static LLVMValueRef place_of(patch *p, const ghost *it, int distance) {
  emitter *e = p->e;
  int area = p->exchanges % 2 * p->area_bytes;
  LLVMValueRef own = emit_element(e, emit_shared(e, 0, area + p->area_bytes), it->width, e->thread);
  return emit_offset(e, own, literal(e, area + it->offset + distance * it->width));
}

void exchange_ghosts(patch *p, const stage *s) {
  emitter *e = p->e;
  const exchange *x = plan_exchange(p, s, true);
  for (int receiving = 0; receiving < 2; receiving++) {
    EACH (it, x->ghosts) {
      int unit = unit_of(p, it->holding);
      LLVMTypeRef type = int_type(e, 8 * unit);
      if (receiving ? it->by_shuffle : !it->by_shuffle && !it->publishes) continue;
      int aligned = (int)alignment_of(it->offset, it->width);
      LLVMValueRef value =
          receiving ? emit_load(e, type, place_of(p, it, it->distance), aligned)
                    : emit_load(e, type, element_slot(p, it->holding, it->source, it->inner), unit);
      if (it->by_shuffle) value = shuffled(e, value, it->distance);
      if (receiving || it->by_shuffle)
        emit_store(e, value, element_slot(p, it->holding, it->cell, it->inner), unit);
      else
        emit_store(e, value, place_of(p, it, 0), aligned);
    }
    if (!receiving && x->bytes) emit_barrier(e, TEAM_BLOCK);
  }
  p->exchanges += x->bytes > 0;
}
