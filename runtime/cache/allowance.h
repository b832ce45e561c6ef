/* How long the search for a plan may take, so that it ends within a run of the program. */
#ifndef KFUSE_RUNTIME_CACHE_ALLOWANCE_H
#define KFUSE_RUNTIME_CACHE_ALLOWANCE_H

#include <stdbool.h>

/* How far a background job had got when its process ended. */
typedef struct cut_off {
  double allowed;      /* the seconds that its search was given; 0 for no limit but the usual budget */
  double ran, process; /* seconds: since it began to plan, or 0, and of the whole run */
  bool awaits_code;    /* it had shaped kernels that were not finished */
  double rivals;       /* the unfinished jobs for each thread that they can have */
} cut_off;

/* What `allowed` is to be in the next run. */
double next_allowance(cut_off job);

#endif
