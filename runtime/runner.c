#include "runner.h"

#include <utlist.h>

enum { MAX_PROGRAMS = 64 };

static void forget(runner *self, program *runnable) {
  DL_DELETE(self->programs, runnable);
  self->program_count--;
  program_destroy(self->device, runnable);
}

void runner_forget(runner *self, size_t kept) {
  while (self->program_count > kept) forget(self, self->programs->prev);
}

kf_status runner_release_workspace(runner *self) {
  if (!self->workspace) return KF_OK;
  device_settle(self->device);
  kf_status status = PLUGIN(self->device, release, KF_MEMORY_DEVICE, self->workspace);
  self->device->workspace_bytes -= self->workspace_bytes;
  self->workspace = NULL;
  self->workspace_bytes = 0;
  return status;
}

static bool provide_workspace(runner *self, const cached_plan *plan) {
  uint64_t bytes = plan && plan->plan ? plan->plan->workspace_bytes : 0;
  if (bytes <= self->workspace_bytes) return true;
  void *memory;
  if (!succeeded(runner_release_workspace(self)) ||
      !succeeded(PLUGIN(self->device, allocate, KF_MEMORY_DEVICE, bytes, &memory)))
    return false;
  self->workspace = memory;
  self->workspace_bytes = bytes;
  self->device->workspace_bytes += bytes;
  return true;
}

static bool has_shape(const program *runnable, const recording *record, request wanted) {
  const request *made = &runnable->request;
  return made->vouch == wanted.vouch && made->always == wanted.always &&
         made->unfused_because == wanted.unfused_because &&
         runnable->recording.discards.count == record->discards.count &&
         LISTS_EQUAL(runnable->recording.launches, record->launches);
}

static bool is_bound(const runner *self, const program *runnable, const recording *record) {
  return runnable->allocations_version == self->device->allocations.version &&
         runnable->workspace == self->workspace &&
         LISTS_EQUAL(runnable->recording.parameters, record->parameters) &&
         LISTS_EQUAL(runnable->recording.discards, record->discards);
}

static bool is_provisional(const program *runnable) {
  return runnable->plan && runnable->plan->plan && runnable->plan->plan->provisional;
}

/* Whether the program stands in for a plan that may be ready now, or that the caller would wait for. */
static bool is_outdated(const runner *self, const program *runnable, request wanted) {
  bool has_news = runnable->background_version != self->device->background.version;
  if (is_provisional(runnable)) return !wanted.hurried || has_news;
  return !runnable->plan && !wanted.unfused_because && (!wanted.in_background || has_news);
}

static bool holds(const runner *self, const program *runnable, const recording *record) {
  kfjit_region region = recording_region(record, self->device, runnable->request.vouch);
  return !program_plan(runnable) || kfjit_plan_holds(program_plan(runnable), &region);
}

static plan_query query_for(const runner *self, const recording *record, request wanted,
                            uint64_t workspace_limit) {
  return (plan_query){.region = recording_region(record, self->device, wanted.vouch),
                      .always = wanted.always,
                      .hurried = wanted.hurried,
                      .workspace_limit = workspace_limit};
}

static kf_status obtain_plan(runner *self, const recording *record, request wanted, uint64_t workspace_limit,
                             cached_plan **plan) {
  plan_query query = query_for(self, record, wanted, workspace_limit);
  if ((*plan = plan_find(self->device, &query))) return KF_OK;
  if (wanted.in_background && (*plan = plan_load(self->device, &query))) return KF_OK;
  if (wanted.in_background && background_request(self->device, record, &query, (urgency){0})) return KF_OK;
  return plan_make(self->device, &query, plan);
}

static kf_status create(runner *self, const recording *record, request wanted, program **created) {
  uint64_t background_version = self->device->background.version;
  cached_plan *plan = NULL;
  if (!wanted.unfused_because) {
    plan_cache_shrink_code(self->device);
    KF_TRY(obtain_plan(self, record, wanted, self->device->settings.workspace_limit, &plan));
  }
  if (!provide_workspace(self, plan)) {
    plan_release(plan);
    KF_TRY(obtain_plan(self, record, wanted, 0, &plan));
  }
  KF_TRY(program_create(self->device, record, wanted, plan, created));
  (*created)->background_version = background_version;
  DL_PREPEND(self->programs, *created);
  self->program_count++;
  runner_forget(self, MAX_PROGRAMS);
  return KF_OK;
}

/* Only for a region that recurs, so that the first pass over a program's regions has the compiler to itself.
 */
static void ask_for_better_plan(runner *self, program *runnable) {
  if (!is_provisional(runnable) || runnable->awaits_better_plan) return;
  request later = runnable->request;
  later.hurried = false, later.in_background = true;
  plan_query query = query_for(self, &runnable->recording, later, runnable->plan->workspace_limit);
  query.specialization_is_paid = runnable->plan->specialized;
  runnable->awaits_better_plan = background_request(self->device, &runnable->recording, &query, (urgency){0});
}

static program *promote(runner *self, program *runnable) {
  if (runnable->was_used) ask_for_better_plan(self, runnable);
  runnable->was_used = true;
  if (runnable == self->programs) return runnable;
  DL_DELETE(self->programs, runnable);
  DL_PREPEND(self->programs, runnable);
  return runnable;
}

kf_status runner_prepare(runner *self, recording *record, request wanted, program **prepared) {
  uint64_t allocations_version = self->device->allocations.version;
  bool has_values = false;
  program *found, *next;
  DL_FOREACH_SAFE (self->programs, found, next) {
    if (!has_shape(found, record, wanted)) continue;
    if (is_outdated(self, found, wanted) || !provide_workspace(self, found->plan)) {
      forget(self, found);
      continue;
    }
    if (is_bound(self, found, record)) {
      *prepared = promote(self, found);
      return KF_OK;
    }
    if (!has_values) recording_read_values(record);
    has_values = true;
    if (holds(self, found, record)) break;
  }
  if (!has_values) recording_read_values(record);
  if (!found) KF_TRY(create(self, record, wanted, &found));
  kf_status status = program_bind(self->device, found, record, self->workspace);
  if (status) {
    forget(self, found);
    return status;
  }
  found->allocations_version = allocations_version;
  *prepared = promote(self, found);
  return KF_OK;
}
