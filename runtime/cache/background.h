/* Making plans and writing to the disk, off the caller's thread. */
#ifndef KFUSE_RUNTIME_CACHE_BACKGROUND_H
#define KFUSE_RUNTIME_CACHE_BACKGROUND_H

#include "cache/plans.h"
#include "cache/pool.h"
#include "recording.h"

/* Whether the device's `background.version` will change later, after which the plan is ready or can be asked
 * for again. Asking again before that changes only the urgency. */
bool background_request(kf_device *device, const recording *record, const plan_query *query, urgency how);
/* Whether a job for the query is waiting or running. */
bool background_is_planning(kf_device *device, const plan_query *query);
/* Writes a copy of a small entry to the disk cache: soon, and at the latest on closing or at exit. */
void background_write(kf_device *device, kfjit_key key, const void *bytes, size_t size);

#endif
