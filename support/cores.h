/* How much of the processor kfuse's own threads take. */
#ifndef KFUSE_SUPPORT_CORES_H
#define KFUSE_SUPPORT_CORES_H

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

enum { MOST_SPARE_CORES = 8, BACKGROUND_NICENESS = 10 };

/* The cores that the process may use, less one for the program. At least one. */
static inline int spare_cores(void) {
  static _Atomic int known;
  if (known) return known;
  cpu_set_t allowed;
  int spare =
      sched_getaffinity(getpid(), sizeof allowed, &allowed) ? MOST_SPARE_CORES : CPU_COUNT(&allowed) - 1;
  return known = spare < 1 ? 1 : spare > MOST_SPARE_CORES ? MOST_SPARE_CORES : spare;
}

/* Lowers the priority of this thread and of those that it starts: on Linux, each thread has its own. */
static inline void yield_to_the_program(void) {
  if (getpriority(PRIO_PROCESS, 0) < BACKGROUND_NICENESS) setpriority(PRIO_PROCESS, 0, BACKGROUND_NICENESS);
}

#endif
