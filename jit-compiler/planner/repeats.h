/* Kernels that repeat an earlier one, on later turns of a loop. */
#ifndef KFUSE_JIT_PLANNER_REPEATS_H
#define KFUSE_JIT_PLANNER_REPEATS_H

#include "plan/plan.h"

/* If lowering `later` would give the code of `earlier`, fills in its step from that one's. */
bool repeat_step(const region *r, const kernel *earlier, const kfjit_step *known, const kernel *later,
                 kfjit_step *step);

#endif
