/* A program is a plan bound to one region's values: the very launches that the device gets. Running it again
 * with the same values costs two comparisons and one driver call. */
#ifndef KFUSE_RUNTIME_PROGRAM_H
#define KFUSE_RUNTIME_PROGRAM_H

#include "device.h"

/* How a region is to be run. */
typedef struct request {
  kfjit_vouch vouch;
  bool always;
  bool hurried;                /* a provisional plan will do */
  bool in_background;          /* run unfused rather than wait for the compiler */
  const char *unfused_because; /* a literal; if set, nothing is planned */
} request;

typedef struct program {
  struct program *prev, *next;
  request request;
  recording recording;                              /* with the values now bound */
  cached_plan *plan;                                /* NULL if none was wanted or it is not ready */
  uint64_t allocations_version, background_version; /* when the plan was last checked, or looked for */
  void *workspace;

  size_t launch_count;
  kfp_launch *launches;
  uint64_t *words; /* the parameters of all fused launches */
  kfp_graph *graph;
  size_t plain_runs; /* for one launch, since its values last changed */
  bool graph_refused, graph_updated;
  bool was_used, awaits_better_plan;
  const char *logged_cause;
} program;

/* The plan's steps, or NULL if the launches run as recorded. */
static inline const kfjit_plan *program_plan(const program *runnable) {
  return runnable->plan ? runnable->plan->plan : NULL;
}
/* NULL if there is a plan. */
const char *program_unfused_because(const program *runnable);

/* Takes the reference to `plan`, even if it fails. */
KF_MUST_USE kf_status program_create(kf_device *device, const recording *record, request wanted,
                                     cached_plan *plan, program **created);
void program_destroy(kf_device *device, program *runnable);
/* Moves to the values of `record`, which has the program's shape and for which its plan holds. */
KF_MUST_USE kf_status program_bind(kf_device *device, program *runnable, const recording *record,
                                   void *workspace);
/* Makes the program's graph anew, unless it has one that was never updated. */
KF_MUST_USE kf_status program_build_graph(kf_device *device, program *runnable);
/* Sets `launched` to how many launches the device got, also on failure. */
KF_MUST_USE kf_status program_run(kf_device *device, program *runnable, kfp_stream *stream, bool as_graph,
                                  size_t *launched);

/* In report.c. */
KF_MUST_USE kf_status program_report(kf_device *device, const program *runnable, const char *ended_by,
                                     kf_report **report);

#endif
