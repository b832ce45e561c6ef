/* One count for the whole process holds the planners and their helpers. A helper starts only while that is
 * below the limit. A planner never waits for room, so helpers make way for it as they end their tasks.
 *
 * The scope may end by a jump while helpers are at work on its memory, so ending it waits for them. */
#include "planner/crew.h"

#include "support/cores.h"
#include "support/util.h"
#include <utlist.h>

struct crew {
  pthread_mutex_t lock;
  pthread_cond_t helper_left;
  crew_task *tasks; /* that have not started */
  int helpers, limit;
  kf_status failure; /* the first */
};

static _Atomic int busy_threads;

/* Runs a task, if there is one, without the lock meanwhile. */
static bool run_next(crew *team) {
  crew_task *task = team->failure ? NULL : team->tasks;
  if (!task) return false;
  DL_DELETE(team->tasks, task);
  pthread_mutex_unlock(&team->lock);
  kf_status status = task->run(task);
  pthread_mutex_lock(&team->lock);
  kf_keep_first(&team->failure, status);
  return true;
}

static void *help(void *context) {
  crew *team = context;
  LOCKED(&team->lock);
  while (run_next(team) && busy_threads <= team->limit) continue;
  busy_threads--;
  team->helpers--;
  pthread_cond_signal(&team->helper_left);
  return NULL;
}

static void hire(crew *team) {
  pthread_t helper;
  if (++busy_threads <= team->limit && start_thread(&helper, help, team)) {
    pthread_detach(helper);
    team->helpers++;
  } else {
    busy_threads--;
  }
}

static kf_status await_helpers(crew *team) {
  busy_threads--;
  while (team->helpers) pthread_cond_wait(&team->helper_left, &team->lock);
  busy_threads++;
  kf_status failure = team->failure;
  team->failure = KF_OK;
  team->tasks = NULL;
  return failure;
}

static void dismiss(void *context) {
  crew *team = context;
  LOCKED(&team->lock);
  team->tasks = NULL;
  kf_status_free(await_helpers(team));
  busy_threads--;
}

crew *crew_create(bool holds_program) {
  crew *team = CLONE((&(crew){.lock = PTHREAD_MUTEX_INITIALIZER,
                              .helper_left = PTHREAD_COND_INITIALIZER,
                              .limit = spare_cores() + holds_program}));
  busy_threads++;
  scope_defer(team, dismiss);
  return team;
}

static int largest_first(const crew_task *a, const crew_task *b) {
  return (a->effort < b->effort) - (a->effort > b->effort);
}

void crew_add(crew *team, crew_task *task) {
  LOCKED(&team->lock);
  DL_INSERT_INORDER(team->tasks, task, largest_first);
  hire(team);
}

static kf_status run_all(crew *team) {
  LOCKED(&team->lock);
  do {
    if (team->tasks && team->tasks->next) hire(team); /* Room may have come free. */
  } while (run_next(team));
  return await_helpers(team);
}

void crew_finish(crew *team) { require(run_all(team)); }
