/* What `kfuse compare` prints. */
#ifndef KFUSE_TOOL_COMPARE_REPORT_H
#define KFUSE_TOOL_COMPARE_REPORT_H

#include "compare_judge.h"

typedef enum verdict { SAME, DIFFERENT, VARIES_BY_ITSELF, NOTHING_FUSED, NOTHING_RECEIVED } verdict;

typedef struct comparison {
  LIST(program_run) runs;
  size_t checked, profiled; /* indices of two fused runs; the second is 0 if there was none */
  /* The timed runs, or 0. The plain ones are without the shim, and with one that only reads the clock. */
  size_t bare, plain, first, warm;
  judgement judgement;
  verdict verdict;
} comparison;

KF_MUST_USE kf_status print_comparison(const comparison *done, bool as_json);

#endif
