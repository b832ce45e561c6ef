/* The host can queue a whole loop in milliseconds, which would leave a plan or a verdict nothing to serve. So
 * while either is on its way, a stretch that recurs stays just far enough ahead to keep the device busy. */
#ifndef KFUSE_RUNTIME_PACING_H
#define KFUSE_RUNTIME_PACING_H

#include "stopwatch.h"

/* If so, each of its runs must leave a lap or a mark. */
bool needs_pacing(const kf_device *device, const program *chosen, bool is_loop);
/* `deadline` is shared by all the waits of one submission, and starts as 0. */
void keep_pace(kf_device *device, stopwatch *watch, program *chosen, bool is_loop, double *deadline);

#endif
