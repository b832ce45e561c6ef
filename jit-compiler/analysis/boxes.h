/* The direct path for ordinary indices: guarded, clamped, periodic and flat ones are all linear on a few
 * boxes, which plain arithmetic finds a hundred times sooner than isl. */
#ifndef KFUSE_JIT_ANALYSIS_BOXES_H
#define KFUSE_JIT_ANALYSIS_BOXES_H

#include "analysis/summary.h"

/* A function of a cell. */
typedef struct linear {
  int64_t weights[AXES], constant;
} linear;

/* A box of cells, each of which stands for a point. */
typedef struct cell_box {
  interval sides[AXES];
  linear point[POINT];
  linear value;
} cell_box;

typedef LIST(cell_box) box_list;

/* In which each cell stands for itself. */
cell_box box_of_cells(const interval sides[AXES]);
/* Adds boxes that cover just the cells of `within` at whose points the function is defined, each with the
 * function's value. Returns false if it finds none such; isl must then be asked. */
bool add_linear_boxes(isl_pw_aff *function, const cell_box *within, box_list *found);
/* UNBOUNDED unless it has one value on the box. */
int64_t constant_on(const cell_box *it, linear function);
/* As sets with the dimensions of points. */
isl_set *cells_in(const interval sides[AXES]);
isl_set *cells_of_boxes(box_list boxes);

#endif
