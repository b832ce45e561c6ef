/* The checker. It reads a plan and the analysis, and nothing of the search that made the plan. */
#ifndef KFUSE_JIT_CHECK_CHECK_H
#define KFUSE_JIT_CHECK_CHECK_H

#include "plan/plan.h"

/* How the reason begins where a plan is wrong. Any other says that isl could not decide. */
#define FAILED_CHECK "the plan failed its check: "

typedef struct fault {
  int kernel;       /* that is to blame, or NONE */
  const part *part; /* of that kernel, if it alone is */
  refusal why;
} fault;

typedef LIST(fault) fault_list;

/* None if the plan leaves the same bytes as the recorded launches. */
fault_list check_plan(const plan *whole);
/* Checks the kernel's parts ahead of the others, while there is budget. check_plan still reports their
 * faults. */
void check_ahead(const plan *whole, const kernel *k);
/* For each kernel of a plan that has passed, kfjit_step's `is_entry`. */
const bool *find_entries(const plan *whole);
/* For a plan that somebody has written: ends the run with the first fault as an error. */
void require_no_faults(fault_list faults);

#endif
