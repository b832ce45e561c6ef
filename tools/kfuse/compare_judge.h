/* Whether fused runs gave the host what plain runs did. */
#ifndef KFUSE_TOOL_COMPARE_JUDGE_H
#define KFUSE_TOOL_COMPARE_JUDGE_H

#include "compare_run.h"

/* From best to worst. */
typedef enum agreement {
  AGREES,
  VARIES, /* among plain runs */
  DIFFERS /* in fused runs, where plain runs agree */
} agreement;

typedef struct judgement {
  agreement bytes, status, output;
  size_t sources, varying_sources, differing_sources;
  /* Of the earliest among the worst: its source, and the first of that source's receipts which differs. */
  probe_source source;
  size_t index;
  uint64_t launches;
  const program_run *odd_run; /* one that ended otherwise than the first, or NULL */
} judgement;

/* The first run is plain, and checks. Sorts the receipts of each. */
KF_MUST_USE kf_status judge(program_run *runs, size_t count, judgement *result);

#endif
