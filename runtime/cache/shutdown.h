/* Keeps background threads away from a device that is closing, and from a driver that exit is taking
 * apart. They do all such work in short sections. Whoever shuts down sets their flags, and then waits
 * for the sections under way. No compiler runs within one. */
#ifndef KFUSE_RUNTIME_CACHE_SHUTDOWN_H
#define KFUSE_RUNTIME_CACHE_SHUTDOWN_H

#include <stdbool.h>

/* False if `cancelled` is set. It is NULL on the user's own threads, which always go ahead. */
bool shutdown_enter(const _Atomic bool *cancelled);
void shutdown_leave(const bool *entered);
/* Makes the rest of the block a section, or else returns the value that follows. */
#define UNLESS_CANCELLED(cancelled, ...)                                                                     \
  __attribute__((cleanup(shutdown_leave))) bool entered_ = shutdown_enter(cancelled);                        \
  if (!entered_) return __VA_ARGS__

void shutdown_wait_for_sections(void);
/* In the child of a fork, which has no background thread. */
void shutdown_forget_sections(void);

#endif
