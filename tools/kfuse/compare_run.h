/* One run of a program for `kfuse compare`. */
#ifndef KFUSE_TOOL_COMPARE_RUN_H
#define KFUSE_TOOL_COMPARE_RUN_H

#include "clients/shim/probe/format.h"
#include "support/util.h"
#include <limits.h>
#include <sys/types.h>

/* What the runs have in common. */
typedef struct testbed {
  char **program;
  char folder[PATH_MAX / 2]; /* for the caches and the probe's files */
  off_t input_offset;        /* -1 unless the standard input is a file that can be read again */
} testbed;

typedef struct program_run {
  probe_board board;
  int outcome; /* as waitpid gives it */
  double start, end;
  uint64_t output_digest;
  char last_error_line[256];
  probe_receipt *receipts;
  probe_remark *remarks;
  size_t receipt_count, remark_count;
} program_run;

KF_MUST_USE kf_status testbed_open(testbed *bed, char **program);
void testbed_close(testbed *bed);
/* With no orders, the program runs without the shim. Free the run even after a failure. */
KF_MUST_USE kf_status testbed_run(const testbed *bed, const probe_orders *orders, program_run *run);
void program_run_free(program_run *run);

/* From the first launch to the end of the last copy to the host, and from there to the end of the process.
 * NAN if the host received nothing after a launch. */
double loop_seconds(const program_run *run);
double seconds_after_loop(const program_run *run);
static inline double process_seconds(const program_run *run) { return run->end - run->start; }

#endif
