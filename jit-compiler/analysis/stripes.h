/* The direct path for the footprints of threads that each take a tile of a matrix: dozens of sets of stripes,
 * which isl can hardly merge or take from each other. */
#ifndef KFUSE_JIT_ANALYSIS_STRIPES_H
#define KFUSE_JIT_ANALYSIS_STRIPES_H

#include "analysis/sets.h"

typedef enum set_operation { UNION, INTERSECTION, DIFFERENCE } set_operation;

/* For sets of [x, y, z, inner]. Returns false unless both are made of stripes, and not of boxes alone. The
 * result is NULL if it is empty. */
bool combine_stripes(isl_set *a, set_operation operation, isl_set *b, isl_set **result);
/* The same set in its plainest form, if it is made of stripes. */
isl_set *as_stripes(isl_set *cells);

#endif
