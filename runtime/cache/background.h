/* The thread that makes plans for automatic queues, and replaces provisional ones. It runs only while there
 * is work. */
#ifndef KFUSE_RUNTIME_CACHE_BACKGROUND_H
#define KFUSE_RUNTIME_CACHE_BACKGROUND_H

#include "cache/plans.h"
#include "recording.h"

typedef struct background {
  pthread_mutex_t lock;
  pthread_cond_t idle;
  struct background_job *jobs; /* the first is being planned */
  pthread_t thread;
  bool joinable;
  _Atomic uint64_t version; /* changes when a job is done */
} background;

/* Whether `version` will change later, after which the plan is ready or can be asked for again. */
bool background_request(kf_device *device, const recording *record, const plan_query *query);
/* Drops the jobs that have not started, and waits for the thread. */
void background_stop(kf_device *device);

#endif
