/* What a plan's proof assumed about its region. Plain data, with no pointer in it. */
#ifndef KFUSE_JIT_PLANNER_CONDITIONS_H
#define KFUSE_JIT_PLANNER_CONDITIONS_H

#include "analysis/region.h"

/* In the scope's memory. */
const struct kfjit_conditions *conditions_of_region(const region *r, size_t *size);

#endif
