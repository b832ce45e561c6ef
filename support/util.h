/* Small idioms that the whole runtime shares. */
#ifndef KFUSE_RUNTIME_UTIL_H
#define KFUSE_RUNTIME_UTIL_H

#include "support/list.h"
#include "support/status.h"
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdint.h>
#include <time.h>

/* Rejects a NULL argument of a public function. */
#define REQUIRE(argument)                                                                                    \
  do {                                                                                                       \
    if (!(argument)) return kf_fail(KF_INVALID_ARGUMENT, "%s: %s is NULL", __func__, #argument);             \
  } while (0)

static inline pthread_mutex_t *scope_lock(pthread_mutex_t *mutex) {
  pthread_mutex_lock(mutex);
  return mutex;
}
static inline void scope_unlock(pthread_mutex_t **mutex) { pthread_mutex_unlock(*mutex); }
/* Holds a mutex to the end of the enclosing block. */
#define LOCKED(mutex)                                                                                        \
  __attribute__((cleanup(scope_unlock), unused)) pthread_mutex_t *locked_ = scope_lock(mutex)

#define THREAD_NAME "kfuse:helper"

/* For a thread of kfuse's own, which the application's signals are not meant for. */
static inline bool start_thread(pthread_t *thread, void *(*work)(void *), void *context) {
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  bool started = pthread_create(thread, NULL, work, context) == 0;
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  if (started) pthread_setname_np(*thread, THREAD_NAME);
  return started;
}

static inline struct timespec monotonic_deadline(long nanoseconds_from_now) {
  const long second = 1000000000;
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  long nanoseconds = now.tv_nsec + nanoseconds_from_now;
  return (struct timespec){.tv_sec = now.tv_sec + nanoseconds / second, .tv_nsec = nanoseconds % second};
}

/* False if the time ran out. */
static inline bool wait_for_post(sem_t *semaphore, long nanoseconds) {
  struct timespec deadline = monotonic_deadline(nanoseconds);
  return sem_clockwait(semaphore, CLOCK_MONOTONIC, &deadline) == 0;
}

/* For attempts whose failure costs only speed. */
static inline bool succeeded(kf_status status) {
  kf_status_free(status);
  return !status;
}

static inline bool ranges_overlap(uint64_t a, uint64_t a_size, uint64_t b, uint64_t b_size) {
  return a < b ? b - a < a_size : a - b < b_size;
}

#endif
