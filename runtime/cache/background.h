/* The thread that makes plans for automatic queues, and replaces provisional ones. It runs only while there
 * is work. */
#ifndef KFUSE_RUNTIME_CACHE_BACKGROUND_H
#define KFUSE_RUNTIME_CACHE_BACKGROUND_H

#include "cache/plans.h"
#include "recording.h"

typedef struct background {
  struct background *prev, *next; /* among those whose thread runs */
  pthread_mutex_t lock;
  pthread_cond_t idle;
  struct background_job *jobs;   /* the first is being planned */
  LIST(kfjit_module *) retired;  /* for the thread to destroy */
  void (*epilogue)(kf_device *); /* for the thread to call last */
  pthread_t thread;
  bool is_running;
  _Atomic bool cancelled;
  _Atomic uint64_t version; /* changes when a job is done */
} background;

/* Whether `version` will change later, after which the plan is ready or can be asked for again. */
bool background_request(kf_device *device, const recording *record, const plan_query *query);
/* Destroys the module, now or once the thread is done with the compiler. */
void background_destroy_module(kf_device *device, kfjit_module *module);

/* Closing a device takes these two steps, and neither waits for the compiler. After the first, the thread
 * holds no module and leaves the plugin, the code cache and the disk alone. The second calls `epilogue`,
 * which may free the device, or leaves that to the thread. */
void background_cancel(kf_device *device);
void background_finish(kf_device *device, void (*epilogue)(kf_device *));

#endif
