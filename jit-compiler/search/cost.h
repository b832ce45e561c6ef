/* Estimates of a kernel's time, from the device's limits. They only have to rank plans. */
#ifndef KFUSE_JIT_SEARCH_COST_H
#define KFUSE_JIT_SEARCH_COST_H

#include "search/search.h"

/* Between one kernel and the next in a CUDA Graph. */
#define LAUNCH_SECONDS 1.3e-6

/* What ptxas does with an ordinary kernel. */
enum { USUAL_REGISTERS = 32, USUAL_UNROLLING = 4 };

typedef struct workload {
  double blocks;
  int threads, registers, shared;
  double work;        /* instructions in each thread */
  double waits;       /* times that a thread waits for memory, one after another */
  double barriers;    /* in each thread */
  double bytes;       /* to and from device memory, if nothing were cached */
  double cache_bytes; /* through the last cache, halos and wasted sectors included */
  int steps;          /* a block does all this so many times, bar `bytes`; 0 for once */
} workload;

/* 0 if it does not fit. */
int resident_blocks(const kf_device_info *device, int threads, int registers, int shared);
/* With the launch; infinite if it does not fit. */
double seconds_for(const search *s, const workload *work);
/* Whether it loads from device memory, and computes long enough to leave that idle at times. */
bool leaves_memory_idle(const search *s, const workload *work);
double unfused_seconds(const search *s, int l);
/* The bytes that a launch reads or writes in one buffer. */
double traffic_of(const launch *l, int b, bool written);
/* Words of parameters that the launch adds to a fused kernel, beyond those that launches share. */
int data_words(const region *r, const launch *l);

#endif
