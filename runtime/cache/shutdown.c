/* A section holds a read lock, and looks at its flag only once it has that. */
#include "cache/shutdown.h"

#include <pthread.h>

static pthread_rwlock_t sections = PTHREAD_RWLOCK_INITIALIZER;
static _Thread_local bool holds_lock;

bool shutdown_enter(const _Atomic bool *cancelled) {
  holds_lock = cancelled && !pthread_rwlock_rdlock(&sections);
  return !cancelled || !*cancelled;
}

void shutdown_leave(const bool *entered) {
  (void)entered;
  if (holds_lock) pthread_rwlock_unlock(&sections);
  holds_lock = false;
}

void shutdown_wait_for_sections(void) {
  if (!pthread_rwlock_wrlock(&sections)) pthread_rwlock_unlock(&sections);
}

void shutdown_forget_sections(void) { sections = (pthread_rwlock_t)PTHREAD_RWLOCK_INITIALIZER; }
