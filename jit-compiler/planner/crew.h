/* Runs the tasks of one plan on several threads, as far as the process has cores to spare. */
#ifndef KFUSE_JIT_PLANNER_CREW_H
#define KFUSE_JIT_PLANNER_CREW_H

#include "scope.h"

typedef struct crew crew;

/* The first member of whatever is to be done. */
typedef struct crew_task {
  struct crew_task *prev, *next;
  kf_status (*run)(struct crew_task *task); /* on any thread, so it must not use the planner's scope */
  size_t effort;                            /* the largest starts first */
} crew_task;

/* The crew lasts as long as the scope, and counts the calling thread as busy until then. `holds_program` says
 * that the program is waiting, so that its core is free too. */
crew *crew_create(bool holds_program);
/* The task's memory must be the scope's, allocated with NEW. */
void crew_add(crew *team, crew_task *task);
/* Helps with the tasks until all are done, and ends the run if one failed. */
void crew_finish(crew *team);

#endif
