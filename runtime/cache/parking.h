/* Stops threads for good in the middle of a library's work, at a point where they hold no lock. */
#ifndef KFUSE_RUNTIME_CACHE_PARKING_H
#define KFUSE_RUNTIME_CACHE_PARKING_H

#include <stddef.h>
#include <stdint.h>

typedef struct parking_lot {
  uintptr_t code_start, code_end; /* of the library */
  /* Sends the signal to each thread that is at work in the library, and counts them. */
  size_t (*signal_threads)(int signal);
  /* A brief call of the library that takes its locks. */
  void (*take_locks)(void);
} parking_lot;

/* Each such thread calls this first. */
void parking_allow(void);
/* For one use, at exit. It gives up on threads that it keeps finding outside the library's code. */
void park_threads(const parking_lot *chosen);

#endif
