/* A thread's patch of cells, while a tile pass is emitted. */
#ifndef KFUSE_JIT_PASSES_TILE_H
#define KFUSE_JIT_PASSES_TILE_H

#include "passes/instance.h"
#include "passes/passes.h"
#include "plan/tile.h"

/* Coordinates within the patch; those outside it name ghosts, which copy a neighbour's cells. */
typedef struct cell {
  int at[AXES];
} cell;

typedef LIST(cell) cell_list;

typedef struct patch {
  emitter *e;
  const tile_pass *pass;
  bool interior;
  integer thread[AXES]; /* within the block */
  integer local[AXES];  /* its first cell, within the tile */
  integer first[AXES];  /* its first cell, on the grid */
  cell_list cells;
  int *versions;  /* for each holding; a ghost is fresh while this stands */
  int area_bytes; /* of each of the two areas of shared memory */
  int exchanges;  /* through them so far */
} patch;

static inline const variant *variant_of(const patch *p, const stage *s) {
  return p->interior ? s->interior : &s->piece->whole;
}
static inline int unit_of(const patch *p, const holding *h) {
  return p->e->region->buffers.at[h->layout->buffer].unit;
}
/* The registers of an element. */
LLVMValueRef element_slot(patch *p, const holding *h, cell c, int inner);
/* The cell so many rows further along a sweep; without one, the same cell. */
cell swept_cell(const patch *p, cell c, int rows);
static inline cell stage_cell(const patch *p, const stage *s, cell c) {
  return swept_cell(p, c, -p->pass->lags[s - p->pass->stages.at]);
}
cell tapped_cell(const patch *p, cell c, const tap *t);
/* A cell's coordinates on the grid, around the rings, with zeros for counters. */
void grid_point(patch *p, cell c, integer point[POINT]);
/* An element's place, counted from the base of its buffer. */
integer element_index(patch *p, const holding *h, const integer *point, int64_t inner);
LLVMValueRef element_address(patch *p, const holding *h, int64_t workspace, integer index);
/* Whether the cell lies clear of a rim of the tile. */
LLVMValueRef clear_of(patch *p, cell c, const rim *margin);

void load_patch(patch *p, const holding *h);
/* Has the last cache fetch the same patch of a tile that starts a little later. */
void prefetch_patch(patch *p, const holding *h);
void store_patch(patch *p, const holding *h);
/* Moves the rows that the next step of a sweep still needs to their places there. */
void advance_patch(patch *p, const holding *h);
/* The shared memory that a stage's exchange takes at most. */
int exchange_bytes(patch *p, const stage *s);
/* Fills the ghosts that the stage reads. */
void exchange_ghosts(patch *p, const stage *s);

#endif
