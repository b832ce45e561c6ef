/* Moves a patch between memory and registers. A row goes as vectors of up to 16 bytes, as wide as its
 * alignment allows. Near the boundary each vector is tested first, and one that is only partly wanted goes by
 * elements. */
#include "passes/tile.h"

#include <stdlib.h>

integer element_index(patch *p, const holding *h, const integer *point, int64_t inner) {
  emitter *e = p->e;
  const layout *l = h->layout;
  integer index = size_of(e, l->origin);
  for (int axis = AXES; axis--;)
    index =
        plus(e, index, times(e, point[axis], axis ? size_of(e, l->pitch[axis]) : literal(e, l->pitch[0])));
  return plus(e, index, literal(e, inner));
}

LLVMValueRef element_address(patch *p, const holding *h, int64_t workspace, integer index) {
  emitter *e = p->e;
  kfjit_word home = {KFJIT_WORD_VALUE, e->region->buffers.at[h->layout->buffer].value, 0};
  LLVMValueRef base =
      emit_pointer(e, workspace == AT_HOME ? home : (kfjit_word){KFJIT_WORD_WORKSPACE, 0, workspace});
  return emit_element(e, base, unit_of(p, h), index);
}

static interval existing_elements(const patch *p, const holding *h) {
  interval bytes = p->e->region->buffers.at[h->layout->buffer].extent;
  return (interval){bytes.low / unit_of(p, h), bytes.high / unit_of(p, h)};
}

/* Whether every element of every interior patch, with `ghosts` around it, lies in the buffer and in its row.
 */
static bool interior_exists(const patch *p, const holding *h, const rim *ghosts) {
  const layout *l = h->layout;
  interval reached = {0, l->pitch[0]};
  for (int axis = 0; axis < p->pass->frame->axes; axis++) {
    if (axis && !interval_covers((interval){0, l->pitch[axis]}, reached)) return false;
    reached.low += (p->pass->frame->interior[axis].low - ghosts->side[axis][0]) * l->pitch[axis];
    reached.high += (p->pass->frame->interior[axis].high - 1 + ghosts->side[axis][1]) * l->pitch[axis];
  }
  return p->interior && interval_covers(existing_elements(p, h),
                                        (interval){l->origin + reached.low, l->origin + reached.high});
}

static LLVMValueRef is_among(patch *p, integer index, interval elements) {
  return within(p->e, index, size_of(p->e, elements.low), size_of(p->e, elements.high));
}

/* The elements that can move at once. */
static int vector_length(const patch *p, const holding *h) {
  return !p->interior && p->pass->frame->wraps[0]
             ? 1
             : row_alignment(p->e->region, h->layout, p->pass->shape.patch[0]) / unit_of(p, h);
}

static cell cell_along(const holding *h, cell first, int inner) {
  return (cell){{first.at[0] + inner / (int)h->layout->pitch[0], first.at[1], first.at[2]}};
}

/* Moves `count` elements along x, from element `inner` of the cell on. */
static void move_elements(patch *p, const holding *h, cell c, int inner, int count, bool storing,
                          LLVMValueRef address) {
  emitter *e = p->e;
  int unit = unit_of(p, h), bytes = count * unit, word = MAX(unit, MIN(bytes, 4)), words = bytes / word;
  LLVMTypeRef element_type = int_type(e, 8 * unit), word_type = int_type(e, 8 * word),
              type = words > 1 ? LLVMVectorType(word_type, words) : word_type;
  LLVMValueRef all = storing ? LLVMGetPoison(type) : emit_load(e, type, address, bytes);
  if (!storing && (h->source != h->target || !(h->stored || h->through))) ir_set_invariant(all, true);
  for (int w = 0; w < words; w++) {
    LLVMValueRef packed = storing     ? NULL
                          : words > 1 ? LLVMBuildExtractElement(e->code, all, int32(e, w), "")
                                      : all;
    for (int bit = 0; bit < 8 * word; bit += 8 * unit, inner++) {
      LLVMValueRef slot = element_slot(p, h, cell_along(h, c, inner), inner % (int)h->layout->pitch[0]),
                   shift = LLVMConstInt(word_type, bit, false);
      if (!storing) {
        emit_store(e,
                   LLVMBuildTrunc(e->code, bit ? LLVMBuildLShr(e->code, packed, shift, "") : packed,
                                  element_type, ""),
                   slot, unit);
        continue;
      }
      LLVMValueRef widened = LLVMBuildZExt(e->code, emit_load(e, element_type, slot, unit), word_type, "");
      packed = bit ? LLVMBuildOr(e->code, packed, LLVMBuildShl(e->code, widened, shift, ""), "") : widened;
    }
    if (storing) all = words > 1 ? LLVMBuildInsertElement(e->code, all, packed, int32(e, w), "") : packed;
  }
  if (storing) emit_store(e, all, address, bytes);
}

static integer index_along(patch *p, const holding *h, cell first, int inner) {
  integer point[POINT];
  grid_point(p, cell_along(h, first, inner), point);
  return element_index(p, h, point, inner % h->layout->pitch[0]);
}

/* Whether the cells of a row from `first` to `last` are interior ones. */
static LLVMValueRef is_interior(patch *p, cell first, cell last) {
  const frame *f = p->pass->frame;
  integer point[POINT];
  grid_point(p, first, point);
  LLVMValueRef inside = NULL;
  for (int axis = 0; axis < f->axes; axis++)
    inside = both(p->e, inside,
                  is_among(p, point[axis],
                           (interval){f->interior[axis].low,
                                      f->interior[axis].high - (last.at[axis] - first.at[axis])}));
  return inside;
}

/* With `bounds`, a vector that is missing or not needed is replaced by the first, which needs no branch; no
 * thread reads it. */
static void load_elements(patch *p, const holding *h, cell first, int count, int length,
                          const interval *bounds) {
  for (int inner = 0; inner < count; inner += length) {
    integer index = index_along(p, h, first, inner);
    if (bounds) {
      LLVMValueRef exists = is_among(p, index, *bounds);
      if (!h->loaded_inside)
        exists = both(p->e, exists,
                      LLVMBuildNot(p->e->code,
                                   is_interior(p, cell_along(h, first, inner),
                                               cell_along(h, first, inner + length - 1)),
                                   ""));
      index.bound = MAX(index.bound, llabs(bounds->low));
      LLVMTypeRef type = type_for(p->e, index.bound);
      LLVMValueRef wanted = as_type(p->e, index, type);
      index.value =
          LLVMBuildSelect(p->e->code, exists, wanted, as_type(p->e, size_of(p->e, bounds->low), type), "");
    }
    move_elements(p, h, first, inner, length, false, element_address(p, h, h->source, index));
  }
}

/* An input's ghosts come from memory with it, but for those that a sweep brings anyway. */
static rim loaded_ghosts(const patch *p, const holding *h) {
  rim around = h->written ? (rim){0} : h->ghosts;
  if (p->pass->shape.sweep) memset(around.side[p->pass->frame->axes - 1], 0, sizeof *around.side);
  return around;
}

void advance_patch(patch *p, const holding *h) {
  const int *size = p->pass->shape.patch;
  int axis = p->pass->frame->axes - 1, unit = unit_of(p, h);
  rim around = loaded_ghosts(p, h);
  for (int row = h->tail; row < h->lead + p->pass->shape.prefetch; row++)
    for (int y = -around.side[1][0]; y < (axis == 1 ? 1 : size[1] + around.side[1][1]); y++)
      for (int x = -around.side[0][0]; x < size[0] + around.side[0][1]; x++)
        for (int inner = 0; inner < h->layout->pitch[0]; inner++) {
          cell to = swept_cell(p, (cell){{x, y, 0}}, row);
          LLVMValueRef kept = emit_load(p->e, int_type(p->e, 8 * unit),
                                        element_slot(p, h, swept_cell(p, to, size[axis]), inner), unit);
          emit_store(p->e, kept, element_slot(p, h, to, inner), unit);
        }
}

void load_patch(patch *p, const holding *h) {
  const int *size = p->pass->shape.patch;
  const rim around = loaded_ghosts(p, h);
  bool exists = interior_exists(p, h, &around);
  int length = vector_length(p, h), cell_length = (int)h->layout->pitch[0];
  /* Rows that are whole vectors end on a vector's edge, even if no launch reaches their last element. */
  interval exact = existing_elements(p, h),
           vectors = {floor_divide(exact.low, length) * length, round_up(exact.high, length)};
  bool by_vectors = exists || (p->pass->frame->axes > 1 && vectors.low >= 0);
  for (int z = -around.side[2][0]; z < size[2] + around.side[2][1]; z++)
    for (int y = -around.side[1][0]; y < size[1] + around.side[1][1]; y++) {
      cell first = swept_cell(p, (cell){{0, y, z}}, h->lead + p->pass->shape.prefetch);
      load_elements(p, h, first, size[0] * cell_length, by_vectors ? length : 1,
                    exists       ? NULL
                    : by_vectors ? &vectors
                                 : &exact);
      for (int side = 0; side < 2; side++) {
        first.at[0] = side ? size[0] : -around.side[0][0];
        load_elements(p, h, first, around.side[0][side] * cell_length, 1, exists ? NULL : &exact);
      }
    }
}

void prefetch_patch(patch *p, const holding *h) {
  emitter *e = p->e;
  int axis = p->pass->frame->axes - 1;
  int64_t cells = p->pass->tiles_ahead * tile_step(p->pass, axis);
  integer ahead = size_of(e, (e->backward ? -cells : cells) * h->layout->pitch[axis]);
  integer first = plus(e, index_along(p, h, p->cells.at[0], 0), ahead),
          last = plus(e, index_along(p, h, p->cells.at[p->cells.count - 1], 0), ahead);
  interval existing = existing_elements(p, h);
  LLVMBasicBlockRef after = begin_if(e, both(e, is_among(p, first, existing), is_among(p, last, existing)));
  EACH (c, p->cells) {
    if (c->at[0]) continue;
    LLVMValueRef own = element_address(p, h, h->source, index_along(p, h, *c, 0));
    emit_prefetch(e, emit_element(e, own, unit_of(p, h), ahead));
  }
  end_if(e, after);
}

/* A shadow takes every element, once. */
static LLVMValueRef belongs_in_shadow(patch *p, const holding *h, const integer *point, int inner) {
  emitter *e = p->e;
  const int64_t *pitch = h->layout->pitch;
  LLVMValueRef belongs = is_among(p, element_index(p, h, point, inner), existing_elements(p, h));
  integer so_far = literal(e, inner);
  for (int axis = 1; axis < p->pass->frame->axes; axis++) {
    so_far = plus(e, so_far, times(e, point[axis - 1], size_of(e, pitch[axis - 1])));
    belongs = both(e, belongs, within(e, so_far, literal(e, 0), size_of(e, pitch[axis])));
  }
  return belongs;
}

static LLVMValueRef is_due(patch *p, const holding *h, cell c, int inner) {
  emitter *e = p->e;
  const frame *f = p->pass->frame;
  if (h->target == AT_HOME && !h->changed[inner]) return LLVMConstNull(int_type(e, 1));
  integer point[POINT];
  grid_point(p, c, point);
  LLVMValueRef due = h->target == AT_HOME ? emit_membership(e, h->changed[inner], point)
                                          : belongs_in_shadow(p, h, point, inner);
  /* On a ring, the last tile runs on into cells that the first owns. */
  for (int axis = 0; axis < f->axes && !p->interior; axis++)
    if (f->wraps[axis])
      due = both(e, due, is_among(p, plus(e, p->first[axis], literal(e, c.at[axis])), f->box[axis]));
  return due;
}

static void store_vector(patch *p, const holding *h, cell first, int inner, int length, bool is_certain) {
  emitter *e = p->e;
  LLVMValueRef due[VECTOR_BYTES], all = NULL;
  for (int i = 0; i < length && !is_certain; i++)
    all =
        both(e, all,
             due[i] = is_due(p, h, cell_along(h, first, inner + i), (inner + i) % (int)h->layout->pitch[0]));
  LLVMValueRef address = element_address(p, h, h->target, index_along(p, h, first, inner));
  LLVMBasicBlockRef after = begin_if(e, all);
  move_elements(p, h, first, inner, length, true, address);
  if (all && length > 1) {
    after = begin_else(e, after);
    for (int i = 0; i < length; i++) {
      LLVMBasicBlockRef next = begin_if(e, due[i]);
      move_elements(p, h, first, inner + i, 1, true,
                    emit_offset(e, address, literal(e, (int64_t)i * unit_of(p, h))));
      end_if(e, next);
    }
  }
  end_if(e, after);
}

void store_patch(patch *p, const holding *h) {
  bool whole_rows = h->target == AT_HOME ? p->interior : interior_exists(p, h, &(rim){0});
  for (int inner = 0; whole_rows && h->target == AT_HOME && inner < h->layout->pitch[0]; inner++)
    whole_rows = !footprint_minus(cells_in(p->pass->frame->interior), h->changed[inner]);
  rim halo;
  for (int axis = 0; axis < AXES; axis++)
    for (int side = 0; side < 2; side++) halo.side[axis][side] = halo_side(p->pass, axis, side);
  EACH (c, p->cells) {
    if (c->at[0]) continue;
    cell first = swept_cell(p, *c, -h->lag);
    LLVMBasicBlockRef after = begin_if(p->e, clear_of(p, first, &halo));
    for (int inner = 0; inner < p->pass->shape.patch[0] * h->layout->pitch[0]; inner += vector_length(p, h))
      store_vector(p, h, first, inner, vector_length(p, h), whole_rows);
    end_if(p->e, after);
  }
}
