#ifndef KFUSE_RUNTIME_MEASURE_H
#define KFUSE_RUNTIME_MEASURE_H

#include "cache/plans.h"
#include "recording.h"

/* Times a doubtful plan against the recorded launches, on a stream and memory of its own, and says whether it
 * lost. If that cannot be done, the estimate stands. */
bool plan_is_outrun(kf_device *device, const recording *record, cached_plan *plan);

#endif
