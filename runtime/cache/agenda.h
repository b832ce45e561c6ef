/* The background work that a program leaves unfinished, which its next run takes up. */
#ifndef KFUSE_RUNTIME_CACHE_AGENDA_H
#define KFUSE_RUNTIME_CACHE_AGENDA_H

#include "jit.h"

/* Saves the device's unfinished work, once kf_resume_compiling has named the program. Needs the pool's lock,
 * and comes before the jobs are cancelled. */
void agenda_postpone(kf_device *device);
/* The seconds that the last run left for the search with that planning_key, or 0 for no limit. */
double agenda_allowance(kfjit_key planning);

#endif
