#include "device.h"

#include <unistd.h>
#include <utlist.h>

/* A program whose regions never repeat must not pile up work. Those that do repeat ask again. */
enum { MAX_JOBS = 8 };

typedef struct extent {
  uint64_t base, size;
} extent;

typedef struct background_job {
  struct background_job *prev, *next;
  kfjit_key key;
  recording recording;
  plan_query query;
  VECTOR(extent) extents; /* as they were, since the region's memory may be freed before its turn */
} background_job;

static bool find_extent(void *context, uint64_t address, uint64_t *base, uint64_t *size) {
  VECTOR_FOR (known, ((background_job *)context)->extents) {
    if (address - known->base >= known->size) continue;
    *base = known->base;
    *size = known->size;
    return true;
  }
  return false;
}

static void destroy_job(background_job *job) {
  recording_release(&job->recording);
  free(job->extents.items);
  free(job);
}

static background_job *create_job(kf_device *device, const recording *record, const plan_query *query) {
  background_job *job = calloc(1, sizeof *job);
  if (!job) return NULL;
  bool complete = succeeded(recording_keep(&job->recording, record));
  VECTOR_FOR (value, job->recording.values) {
    extent known;
    if (!find_extent(job, *value, &known.base, &known.size) &&
        allocations_find_extent(device, *value, &known.base, &known.size))
      complete &= VECTOR_PUSH(job->extents, known);
  }
  if (!complete) {
    destroy_job(job);
    return NULL;
  }
  job->query = *query;
  job->query.region = recording_region(&job->recording, device, query->region.vouch);
  job->query.region.find_allocation = find_extent;
  job->query.region.context = job;
  return job;
}

/* Retires the first job, and gives the next. */
static background_job *advance(background *worker) {
  LOCKED(&worker->lock);
  background_job *done = worker->jobs;
  DL_DELETE(worker->jobs, done);
  destroy_job(done);
  worker->version++;
  if (!worker->jobs) pthread_cond_broadcast(&worker->idle);
  return worker->jobs;
}

static background_job *first_job(background *worker) {
  LOCKED(&worker->lock);
  return worker->jobs;
}

/* A process may exit without closing its devices. The driver then takes itself apart, so exit first waits for
 * the plans under way, and no more are started. A forked child has none under way. */
static pthread_rwlock_t planning = PTHREAD_RWLOCK_INITIALIZER;
static _Atomic bool exiting;
static pid_t planning_process;

static void wait_at_exit(void) {
  exiting = true;
  if (getpid() == planning_process && pthread_rwlock_wrlock(&planning) == 0) pthread_rwlock_unlock(&planning);
}

static void watch_for_exit(void) {
  planning_process = getpid();
  exiting = atexit(wait_at_exit) != 0;
}

static void *work(void *context) {
  kf_device *device = context;
  for (background_job *job = first_job(&device->background); job; job = advance(&device->background)) {
    cached_plan *plan = NULL;
    pthread_rwlock_rdlock(&planning);
    if (!exiting && succeeded(plan_make(device, &job->query, &plan))) plan_release(plan);
    pthread_rwlock_unlock(&planning);
  }
  return NULL;
}

/* With no jobs, the thread has let go of the lock for the last time. */
static void join(background *worker) {
  while (worker->jobs) pthread_cond_wait(&worker->idle, &worker->lock);
  if (worker->joinable) pthread_join(worker->thread, NULL);
  worker->joinable = false;
}

static bool start(kf_device *device) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_for_exit);
  join(&device->background);
  device->background.joinable = start_thread(&device->background.thread, work, device);
  return device->background.joinable;
}

bool background_request(kf_device *device, const recording *record, const plan_query *query) {
  background *worker = &device->background;
  kfjit_key key = plan_key(query);
  LOCKED(&worker->lock);
  size_t count = 0;
  for (const background_job *job = worker->jobs; job; job = job->next)
    if (keys_equal(job->key, key) || ++count == MAX_JOBS) return true;
  background_job *job = create_job(device, record, query);
  if (!job) return false;
  if (!worker->jobs && !start(device)) {
    destroy_job(job);
    return false;
  }
  job->key = key;
  DL_APPEND(worker->jobs, job);
  return true;
}

void kf_device_wait_for_compiler(kf_device *device) {
  if (!device) return;
  LOCKED(&device->background.lock);
  join(&device->background);
}

void background_stop(kf_device *device) {
  background *worker = &device->background;
  LOCKED(&worker->lock);
  while (worker->jobs && worker->jobs->next) {
    background_job *waiting = worker->jobs->next;
    DL_DELETE(worker->jobs, waiting);
    destroy_job(waiting);
  }
  join(worker);
}
