#ifndef KFUSE_RUNTIME_SEQUENCE_GRAPH_H
#define KFUSE_RUNTIME_SEQUENCE_GRAPH_H

#include "runner.h"

/* One chain of all the launches that `job` would give the device. The runner must have prepared it, so that
 * its workspace no longer grows. */
KF_MUST_USE kf_status build_sequence_graph(runner *self, const recording *record, submission job,
                                           kfp_graph **graph);

#endif
