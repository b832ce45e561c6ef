#include "held.h"

#include "arrays.h"
#include "interpose.h"
#include "origins.h"
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

enum { IDLE_MICROSECONDS = 500, MAX_LATE_FREES = 240, LATE_FREE_SHARE = 16 /* of the device's memory */ };

_Thread_local bool inside_shim;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t work_is_held = PTHREAD_COND_INITIALIZER;
static atomic_bool unsettled, stopped;
static atomic_uint waiting_threads;
static _Atomic CUresult lost; /* for the next wait to report */

static struct {
  catalog catalog;
  kf_queue *queue;
  bool holding, visible, owes_wait, keeps_waits, has_started;
  uint64_t activity, waits_put_off;
  CUdeviceptr late_frees[MAX_LATE_FREES];
  size_t late_free_count, late_free_bytes;
} held;

bool shim_enter(void) {
  pthread_mutex_lock(&lock);
  return inside_shim = true;
}

void shim_leave(const bool *entered) {
  (void)entered;
  inside_shim = false;
  pthread_mutex_unlock(&lock);
}

catalog *held_catalog(void) { return &held.catalog; }

/* The program's call has long returned, so this is printed too. */
static void report(kf_status status) {
  if (!status) return;
  fprintf(stderr, "kfuse: %s\n", kf_status_message(status));
  lost = kf_status_driver_code(status) ? kf_status_driver_code(status) : CUDA_ERROR_UNKNOWN;
  kf_status_free(status);
}

static void submit(void) {
  if (!held.holding) return;
  report(kf_queue_submit(held.queue));
  GUARD(&(kfp_device){.context = held.catalog.context});
  for (size_t i = 0; i < held.late_free_count; i++) {
    arrays_remove(held.late_frees[i]);
    report(CUDA(cuMemFreeAsync, held.late_frees[i], NULL));
  }
  held.late_free_count = held.late_free_bytes = 0;
  held.holding = held.visible = false;
  unsettled = held.owes_wait;
}

void settle_locked(void) {
  submit();
  if (held.owes_wait) report(kf_queue_wait(held.queue));
  unsettled = held.owes_wait = false;
}

void settle(void) {
  if (!unsettled) return;
  IN_SHIM;
  settle_locked();
}

static void stop_locked(const char *who, const char *reason) {
  if (!atomic_exchange(&stopped, true)) log_line("no launch is held back from here on: %s %s", who, reason);
  settle_locked();
}

void stop_holding(const char *who, const char *reason) {
  IN_SHIM;
  stop_locked(who, reason);
}

void keep_waits(const char *function) {
  IN_SHIM;
  if (!held.keeps_waits) log_line("no wait is put off from here on: the program called %s", function);
  held.keeps_waits = true;
  settle_locked();
}

void leave_context(void) {
  IN_SHIM;
  settle_locked();
  origins_leave_context();
  arrays_clear();
  if (!held.queue) return;
  kf_queue_statistics done = kf_queue_get_statistics(held.queue);
  log_line("the shim ran %llu launches as %llu, and put off %llu waits",
           (unsigned long long)done.launches_queued, (unsigned long long)done.launches_run,
           (unsigned long long)held.waits_put_off);
  held.queue = NULL;
  held.waits_put_off = 0;
  kf_status_free(catalog_close(&held.catalog));
}

void before_wait(void) {
  waiting_threads++;
  if (!unsettled) return;
  IN_SHIM;
  if (held.visible || held.keeps_waits) submit();
  held.owes_wait |= held.holding;
  held.waits_put_off += held.holding;
  held.activity++;
}

CUresult after_wait(CUresult result) {
  waiting_threads--;
  CUresult earlier = lost ? atomic_exchange(&lost, CUDA_SUCCESS) : CUDA_SUCCESS;
  return result ? result : earlier;
}

/* A program that turns to other work, or polls memory, must not leave the device without its launches. */
static void *submit_when_idle(void *unused) {
  IN_SHIM;
  for (;;) {
    while (!held.holding) pthread_cond_wait(&work_is_held, &lock);
    uint64_t activity = held.activity;
    bool was_waiting = waiting_threads;
    pthread_mutex_unlock(&lock);
    usleep(IDLE_MICROSECONDS);
    pthread_mutex_lock(&lock);
    if (held.activity == activity && !was_waiting) submit();
  }
  return unused;
}

static void finish(void) {
  stopped = true;
  leave_context();
}

/* CUDA cannot be used in the child, and the parent's threads are not there. */
static void forget_in_child(void) {
  lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
  memset(&held, 0, sizeof held);
  stopped = true;
  unsettled = false;
}

static kf_status start_once(void) {
  if (held.has_started) return KF_OK;
  const char *keep = getenv("KFUSE_KEEP_WAITS");
  if (keep && *keep && strcmp(keep, "0") != 0 && strcmp(keep, "1") != 0)
    return kf_fail(KF_INVALID_ARGUMENT, "KFUSE_KEEP_WAITS is '%s', but must be '0' or '1'", keep);
  held.keeps_waits |= keep && *keep == '1';
  pthread_t thread;
  held.has_started = !atexit(finish) && !pthread_atfork(NULL, NULL, forget_in_child) &&
                     start_thread(&thread, submit_when_idle, NULL) && !pthread_detach(thread);
  return held.has_started ? KF_OK : kf_fail(KF_OUT_OF_MEMORY, "cannot start a thread");
}

static kf_status open_queue(void) {
  KF_TRY(calls_start());
  KF_TRY(catalog_open(&held.catalog));
  KF_TRY(start_once());
  return kf_queue_wrap(held.catalog.device, KF_QUEUE_AUTOMATIC, NULL, &held.queue);
}

kf_queue *held_queue(void) {
  if (stopped) return NULL;
  const char *unseen = find_unseen_caller();
  if (unseen) {
    stop_locked(unseen, "is linked to the driver or to kfuse, so its calls cannot be seen");
    return NULL;
  }
  kf_status status = held.queue ? KF_OK : open_queue();
  if (status) {
    fprintf(stderr, "kfuse: the program runs unfused: %s\n", kf_status_message(status));
    kf_keep_first(&status, catalog_close(&held.catalog));
    kf_status_free(status);
    stopped = true;
    return NULL;
  }
  CUcontext current;
  return !cuda.cuCtxGetCurrent(&current) && current == held.catalog.context ? held.queue : NULL;
}

void note_held(bool visible) {
  if (!held.holding) pthread_cond_signal(&work_is_held);
  unsettled = held.holding = true;
  held.visible |= visible;
  held.activity++;
}

bool free_later(CUdeviceptr address, size_t size) {
  if (!held.holding) return false;
  held.late_frees[held.late_free_count++] = address;
  held.late_free_bytes += size;
  if (held.late_free_count == MAX_LATE_FREES ||
      held.late_free_bytes > kf_device_get_info(held.catalog.device)->memory_bytes / LATE_FREE_SHARE)
    submit();
  return true;
}

bool make_room(void) {
  if (!held.queue || stopped) return false;
  settle_locked();
  report(kf_queue_trim(held.queue));
  return true;
}
