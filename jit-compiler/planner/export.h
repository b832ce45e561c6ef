/* Turns a compiled plan into the plain data that the runtime keeps. */
#ifndef KFUSE_JIT_PLANNER_EXPORT_H
#define KFUSE_JIT_PLANNER_EXPORT_H

#include "plan/plan.h"

/* `steps` has each fused kernel's code, words and shared memory. The result is one allocation, which outlives
 * the scope. */
kfjit_plan *export_plan(const plan *whole, kfjit_step *steps, kfjit_refusal *refusals, int refusal_count);

/* In describe.c: the plan in the report's terms. */
const char *describe_kernel(const kernel *k);
kfjit_buffer *describe_buffers(const plan *whole);

#endif
