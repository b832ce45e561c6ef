/* Watches kfuse's own allocations: those of the runtime, the compiler and the plugin. */
#ifndef KFUSE_TEST_HEAP_H
#define KFUSE_TEST_HEAP_H

#include <stdbool.h>
#include <stddef.h>

typedef struct heap_controls {
  long calls;        /* so far */
  long failing_call; /* the number of the call that fails; 0 for none */
  bool persistent;   /* every later call fails too */
} heap_controls;

extern heap_controls heap;
size_t heap_live_count(void);

#endif
