/* A job is a copy of a region, and one thread for each device plans them in turn.
 *
 * Neither exit nor closing the device waits for that thread, since LLVM cannot be interrupted. They cancel
 * it, after which it touches only memory (see shutdown.h). Exit then ends it wherever it is. A closed
 * device's memory is freed by whichever of the two is done last. */
#include "device.h"

#include "cache/assembler.h"
#include "cache/shutdown.h"
#include <utlist.h>

/* A program whose regions never repeat must not pile up work. Those that do repeat ask again. */
enum { MAX_JOBS = 8 };
/* Enough for a cancelled thread to end, unless it is in LLVM. */
enum { CLOSING_NANOSECONDS = 5000000 };

typedef struct extent {
  uint64_t base, size;
} extent;

typedef struct background_job {
  struct background_job *prev, *next;
  kfjit_key key;
  recording recording;
  plan_query query;
  LIST(extent) extents; /* as they were, since the region's memory may be freed before its turn */
} background_job;

static bool find_extent(void *context, uint64_t address, uint64_t *base, uint64_t *size) {
  EACH (known, ((background_job *)context)->extents) {
    if (address - known->base >= known->size) continue;
    *base = known->base;
    *size = known->size;
    return true;
  }
  return false;
}

static void destroy_job(background_job *job) {
  recording_release(&job->recording);
  free(job->extents.at);
  free(job);
}

static background_job *create_job(kf_device *device, const recording *record, const plan_query *query) {
  background_job *job = calloc(1, sizeof *job);
  if (!job) return NULL;
  bool complete = succeeded(recording_keep(&job->recording, record));
  EACH (value, job->recording.values) {
    extent known;
    if (!find_extent(job, *value, &known.base, &known.size) &&
        allocations_find_extent(device, *value, &known.base, &known.size))
      complete &= TRY_PUSH(job->extents, known);
  }
  if (!complete) {
    destroy_job(job);
    return NULL;
  }
  job->query = *query;
  job->query.region = recording_region(&job->recording, device, query->region.vouch);
  job->query.region.find_allocation = find_extent;
  job->query.region.context = job;
  job->query.cancelled = &device->background.cancelled;
  return job;
}

static pthread_mutex_t workers_lock = PTHREAD_MUTEX_INITIALIZER;
static background *workers;
static bool exiting;

static void cancel_at_exit(void) {
  {
    LOCKED(&workers_lock);
    exiting = true;
    for (background *worker = workers; worker; worker = worker->next) worker->cancelled = true;
  }
  shutdown_wait_for_sections();
}

static void forget_in_child(void) {
  workers_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
  workers = NULL;
  shutdown_forget_sections();
}

static void watch_for_exit(void) {
  exiting = pthread_atfork(NULL, NULL, forget_in_child) || atexit(cancel_at_exit);
}

/* A cancelled job stays in the list, since releasing its modules would call the plugin. */
static void finish_job(background *worker, background_job *done) {
  UNLESS_CANCELLED(&worker->cancelled);
  {
    LOCKED(&worker->lock);
    DL_DELETE(worker->jobs, done);
    worker->version++;
  }
  destroy_job(done);
}

/* Gives NULL once the thread has let go of the device, and then what is left for it to call. */
static background_job *next_job(background *worker, void (**epilogue)(kf_device *)) {
  LOCKED(&worker->lock);
  while (worker->retired.count) {
    kfjit_module *module = worker->retired.at[--worker->retired.count];
    pthread_mutex_unlock(&worker->lock);
    kfjit_module_destroy(module);
    pthread_mutex_lock(&worker->lock);
  }
  if (worker->jobs && !worker->cancelled) return worker->jobs;
  pthread_mutex_lock(&workers_lock);
  DL_DELETE(workers, worker);
  pthread_mutex_unlock(&workers_lock);
  *epilogue = worker->epilogue;
  worker->is_running = false;
  pthread_cond_broadcast(&worker->idle);
  return NULL;
}

static void release_closed_device(kf_device *device, void (*epilogue)(kf_device *)) {
  background_job *job, *next;
  DL_FOREACH_SAFE (device->background.jobs, job, next) destroy_job(job);
  free((void *)device->background.retired.at);
  epilogue(device);
}

static void *work(void *context) {
  kf_device *device = context;
  void (*epilogue)(kf_device *) = NULL;
  for (background_job *job; (job = next_job(&device->background, &epilogue));) {
    cached_plan *plan = NULL;
    if (succeeded(plan_make(device, &job->query, &plan))) plan_release(plan);
    finish_job(&device->background, job);
  }
  if (epilogue) release_closed_device(device, epilogue);
  return NULL;
}

static void await_thread(background *worker) {
  while (worker->is_running) pthread_cond_wait(&worker->idle, &worker->lock);
}

/* False if that failed. An exiting process gets no thread, and needs none. */
static bool start(kf_device *device) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  background *worker = &device->background;
  pthread_once(&once, watch_for_exit);
  LOCKED(&workers_lock);
  if (exiting) return true;
  if (!start_thread(&worker->thread, work, device)) return false;
  pthread_detach(worker->thread);
  DL_APPEND(workers, worker);
  return worker->is_running = true;
}

bool background_request(kf_device *device, const recording *record, const plan_query *query) {
  background *worker = &device->background;
  kfjit_key key = plan_key(query);
  assembler_open(device); /* here, so that its exit handler cannot come into being during exit */
  LOCKED(&worker->lock);
  if (worker->cancelled) return true;
  size_t count = 0;
  for (const background_job *job = worker->jobs; job; job = job->next)
    if (keys_equal(job->key, key) || ++count == MAX_JOBS) return true;
  background_job *job = create_job(device, record, query);
  if (!job) return false;
  if (!worker->is_running && !start(device)) {
    destroy_job(job);
    return false;
  }
  job->key = key;
  DL_APPEND(worker->jobs, job);
  return true;
}

static bool retire(background *worker, kfjit_module *module) {
  LOCKED(&worker->lock);
  if (worker->is_running && TRY_PUSH(worker->retired, module)) return true;
  /* Only a cancelled job can still be using a module that it does not hold. */
  if (worker->cancelled && !pthread_equal(worker->thread, pthread_self())) await_thread(worker);
  return false;
}

void background_destroy_module(kf_device *device, kfjit_module *module) {
  if (!retire(&device->background, module)) kfjit_module_destroy(module);
}

bool kf_device_is_compiling(kf_device *device) {
  if (!device) return false;
  LOCKED(&device->background.lock);
  return device->background.is_running;
}

void kf_device_wait_for_compiler(kf_device *device) {
  if (!device) return;
  LOCKED(&device->background.lock);
  await_thread(&device->background);
}

void background_cancel(kf_device *device) {
  background *worker = &device->background;
  worker->cancelled = true;
  if (kf_device_is_compiling(device)) shutdown_wait_for_sections();
  /* Nobody changes the list any more, and planning reads no job's calls. */
  for (background_job *job = worker->jobs; job; job = job->next) {
    recording holds_modules = {.calls = job->recording.calls};
    memset(&job->recording.calls, 0, sizeof job->recording.calls);
    recording_release(&holds_modules);
  }
}

static bool hand_over(background *worker, void (*epilogue)(kf_device *)) {
  struct timespec deadline = monotonic_deadline(CLOSING_NANOSECONDS);
  LOCKED(&worker->lock);
  while (worker->is_running &&
         !pthread_cond_clockwait(&worker->idle, &worker->lock, CLOCK_MONOTONIC, &deadline))
    continue;
  if (worker->is_running) worker->epilogue = epilogue;
  return worker->is_running;
}

void background_finish(kf_device *device, void (*epilogue)(kf_device *)) {
  if (!hand_over(&device->background, epilogue)) release_closed_device(device, epilogue);
}
