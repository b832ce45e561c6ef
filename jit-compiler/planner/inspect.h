/* Showing single passes at work, for kfuse-opt. */
#ifndef KFUSE_JIT_PLANNER_INSPECT_H
#define KFUSE_JIT_PLANNER_INSPECT_H

#include "fusion.h"
#include <stdio.h>

/* Checks options->plan, runs the passes that commas separate in `names` on its first fused kernel, and prints
 * the IR. They start from `ir`, which is what an earlier pass printed, or with NULL from the launches' own
 * kernels. */
KF_MUST_USE kf_status kfjit_print_lowered(kfjit *jit, const kfjit_region *region,
                                          const kfjit_options *options, const char *names, const char *ir,
                                          FILE *out);

#endif
