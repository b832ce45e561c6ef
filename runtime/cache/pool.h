/* The threads that work for a device in the background. They run only while there is work. */
#ifndef KFUSE_RUNTIME_CACHE_POOL_H
#define KFUSE_RUNTIME_CACHE_POOL_H

#include "jit.h"
#include "support/util.h"

/* Each lane has threads of its own, so that no job waits for one of another lane. */
typedef enum lane_name { LANE_WRITES, LANE_READS, LANE_PLANS, LANE_COUNT } lane_name;

typedef struct urgency {
  double worth;        /* seconds of device time; the highest starts first */
  bool is_speculative; /* for a region seen only once: such jobs start late, last and one at a time */
} urgency;

static inline bool is_more_urgent(urgency a, urgency b) {
  return a.is_speculative == b.is_speculative ? a.worth > b.worth : b.is_speculative;
}

/* The first member of whatever a lane holds, which is one allocation. */
typedef struct pool_job {
  struct pool_job *prev, *next;
  void (*run)(kf_device *device, struct pool_job *job);
  /* Releases what needs the plugin, which a cancelled `run` must do without. May be NULL, or called twice. */
  void (*let_go)(struct pool_job *job);
  void (*free_parts)(struct pool_job *job); /* may be NULL */
  urgency urgency;
  double added_at;
  bool is_started;
  _Atomic bool cancelled;
} pool_job;

typedef struct pool_lane {
  kf_device *device;
  pool_job *jobs; /* in the order added, started or not */
  int threads;
} pool_lane;

typedef struct background {
  struct background *prev, *next; /* among those that have threads */
  pool_lane lanes[LANE_COUNT];
  int threads, waiters;
  LIST(kfjit_module *) retired;  /* to be destroyed with the device */
  void (*epilogue)(kf_device *); /* for the last thread to call */
  _Atomic bool cancelled;
  _Atomic uint64_t version; /* changes when a job of LANE_PLANS ends */
} background;

/* For the lanes and jobs of every device. It is never held for long. */
extern pthread_mutex_t pool_lock;

/* These three need the lock. The first says whether the device is closing or the process is exiting. */
bool pool_is_closed(const kf_device *device);
/* Takes the job, unless no thread can be started. */
bool pool_add(kf_device *device, lane_name name, pool_job *added);
/* After a job's urgency has changed. */
void pool_reconsider(kf_device *device, lane_name name);

/* For a job that is in no lane, without the lock. */
void pool_destroy_job(pool_job *job);

/* Destroys the module, now or once no job can be using it. */
void background_destroy_module(kf_device *device, kfjit_module *module);

/* Closing a device takes these two steps, and neither waits for the compiler. After the first, the threads
 * hold no module and leave the plugin, the code cache and the disk alone. The second calls `epilogue`, which
 * may free the device, or leaves that to the last thread. */
void background_cancel(kf_device *device);
void background_finish(kf_device *device, void (*epilogue)(kf_device *));

/* Returns once no job is waiting or running. */
void background_wait(kf_device *device);

#endif
