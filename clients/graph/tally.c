/* Notices the work that a thread queues on any stream, without holding it up. A capture cannot do that: it
 * takes the work away, and on the default stream the driver refuses it. So CUPTI, the toolkit's interface for
 * profilers, reports the driver calls that queue work, whichever library makes them.
 *
 * CUPTI serves one client at a time. To leave room for a profiler, it is held only while some tally runs. */
#include "support/toolkit.h"
#include "support/util.h"
#include <dlfcn.h>
#include <kfuse/graph.h>

enum { DRIVER_CALLS = 1, MOST_CALL_IDS = 2048 };

/* CUPTI's interface, declared here since toolkits keep its header in different places. 0 is success. */
typedef void cupti_callback(void *context, int domain, uint32_t id, const void *details);
static struct {
  int (*subscribe)(void **subscriber, cupti_callback *callback, void *context);
  int (*unsubscribe)(void *subscriber);
  int (*enable)(uint32_t enable, void *subscriber, int domain, uint32_t id);
  int (*name)(int domain, uint32_t id, const char **name);
} cupti;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *subscriber;
static size_t running;
static uint32_t work_ids[MOST_CALL_IDS];
static size_t work_id_count;
static _Thread_local bool is_started;
static _Thread_local uint32_t first_work;

/* One that the process already has comes first, since a second CUPTI would compete with it. */
static void *open_library(void) {
  static const char *const names[] = {"libcupti.so.13", "libcupti.so.12"};
  void *library = NULL;
  for (size_t i = 0; i < 2 * KF_COUNT(names) && !library; i++)
    library = dlopen(names[i % KF_COUNT(names)], RTLD_LAZY | (i < KF_COUNT(names) ? RTLD_NOLOAD : 0));
  return library ? library : kf_open_toolkit_library("libcupti");
}

static bool queues_work(const char *call) {
  static const char *const prefixes[] = {"cuLaunch", "cuGraphLaunch", "cuMemcpy",
                                         "cuMemset", "cuStreamWrite", "cuStreamBatchMemOp"};
  for (size_t i = 0; i < KF_COUNT(prefixes); i++)
    if (strncmp(call, prefixes[i], strlen(prefixes[i])) == 0) return true;
  return false;
}

static void load(void) {
  void *library = open_library();
  if (!library || !(cupti.subscribe = dlsym(library, "cuptiSubscribe")) ||
      !(cupti.unsubscribe = dlsym(library, "cuptiUnsubscribe")) ||
      !(cupti.enable = dlsym(library, "cuptiEnableCallback")) ||
      !(cupti.name = dlsym(library, "cuptiGetCallbackName")))
    return;
  for (uint32_t id = 1; id < MOST_CALL_IDS; id++) {
    const char *call = NULL;
    if (!cupti.name(DRIVER_CALLS, id, &call) && call && queues_work(call)) work_ids[work_id_count++] = id;
  }
}

static void note_call(void *context, int domain, uint32_t id, const void *details) {
  (void)context, (void)domain, (void)details;
  if (!first_work) first_work = id;
}

static kf_status subscribe(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, load);
  if (!work_id_count)
    return kf_fail(KF_NOT_FOUND, "there is no libcupti; set CUDA_HOME to a toolkit that has it");
  int result = cupti.subscribe(&subscriber, note_call, NULL);
  if (result)
    return kf_fail_driver(KF_UNSUPPORTED, result,
                          "CUPTI is busy, as with a profiler, or cannot run (error %d)", result);
  /* CUPTI also names calls that the driver no longer has, or not yet. */
  size_t enabled = 0;
  for (size_t i = 0; i < work_id_count; i++)
    enabled += !(result = cupti.enable(true, subscriber, DRIVER_CALLS, work_ids[i]));
  if (enabled) return KF_OK;
  cupti.unsubscribe(subscriber);
  return kf_fail_driver(KF_UNSUPPORTED, result, "CUPTI does not report the driver's calls (error %d)",
                        result);
}

kf_status kf_tally_start(void) {
  if (is_started) return kf_fail(KF_INVALID_STATE, "this thread has already started a tally");
  LOCKED(&lock);
  if (!running) KF_TRY(subscribe());
  running++;
  is_started = true, first_work = 0;
  return KF_OK;
}

const char *kf_tally_stop(void) {
  if (!is_started) return NULL;
  is_started = false;
  const char *call = NULL;
  if (first_work) cupti.name(DRIVER_CALLS, first_work, &call);
  LOCKED(&lock);
  if (!--running) cupti.unsubscribe(subscriber);
  return call;
}
