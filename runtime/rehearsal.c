/* kfuse does not see the runs of a graph that it hands out, so it cannot time them in place. It rehearses
 * instead, on a stream and memory of its own, filled with made-up data. */
#include "rehearsal.h"

#include "support/timing.h"
#include <math.h>

enum { ROUNDS = 4, SEED_BYTES = 4096, MOST_RUNS = 64 };
static const double batch_seconds = 2e-4;

typedef struct rehearsal {
  kf_device *device;
  kfp_stream *stream;
  char *memory; /* the workspace, then the stand-ins */
  recording record;
  route candidates[2]; /* unfused, and planned */
} rehearsal;

/* 0x3f in every byte is an ordinary number in each floating-point type, which takes no slow path. */
static kf_status fill(const rehearsal *self, size_t size) {
  unsigned char seed[SEED_BYTES];
  memset(seed, 0x3f, sizeof seed);
  KF_TRY(
      PLUGIN(self->device, copy, self->stream, self->memory, seed, size < sizeof seed ? size : sizeof seed));
  KF_TRY(PLUGIN(self->device, stream_wait, self->stream));
  for (size_t done = sizeof seed; done < size; done *= 2)
    KF_TRY(PLUGIN(self->device, copy, self->stream, self->memory + done, self->memory,
                  done < size - done ? done : size - done));
  return KF_OK;
}

static kf_status time_batch(const rehearsal *self, route *candidate, int runs, double *seconds) {
  bool as_graph = route_prepare_graph(self->device, candidate, true);
  double start = kf_seconds_now();
  size_t launched = 0;
  for (int run = 0; run < runs; run++)
    KF_TRY(as_graph && candidate->graph
               ? route_run_graph(self->device, candidate, self->stream, &launched)
               : route_run_from(self->device, candidate, 0, self->stream, &launched));
  KF_TRY(PLUGIN(self->device, stream_wait, self->stream));
  *seconds = fmin(*seconds, (kf_seconds_now() - start) / runs);
  return KF_OK;
}

static kf_status compete(rehearsal *self, const recording *record, const cached_plan *plan,
                         double seconds[2]) {
  KF_TRY(recording_keep(&self->record, record));
  uint64_t workspace = plan->plan->workspace_bytes, *values = self->record.values.at;
  uint64_t size = workspace + kfjit_plan_relocate(plan->plan, values, 0);
  if (size > self->device->settings.workspace_limit) return KF_OK;
  KF_TRY(PLUGIN(self->device, pool_allocate, self->stream, size, (void **)&self->memory));
  KF_TRY(fill(self, size));
  kfjit_plan_relocate(plan->plan, values, (uintptr_t)self->memory + workspace);
  recording_write_values(&self->record);
  self->candidates[1].plan = plan;
  for (int i = 0; i < 2; i++) KF_TRY(route_bind(&self->candidates[i], &self->record, 1, self->memory));
  /* They take turns, and the best batch counts, since the user's own work may be running too. */
  for (int round = 0; round < 2 * ROUNDS; round++) {
    int runs = (int)fmax(1, fmin(batch_seconds / seconds[round % 2], MOST_RUNS));
    KF_TRY(time_batch(self, &self->candidates[round % 2], runs, &seconds[round % 2]));
  }
  return KF_OK;
}

static bool time_both(kf_device *device, const program *chosen, double seconds[2]) {
  rehearsal self = {.device = device};
  if (!device->plugin->pool_allocate || !succeeded(PLUGIN(device, stream_create, &self.stream))) return false;
  bool is_done = succeeded(compete(&self, &chosen->routine->recording, chosen->plans[WAY_BEST], seconds));
  if (self.memory) kf_status_free(PLUGIN(device, pool_release, self.stream, self.memory));
  kf_status_free(PLUGIN(device, stream_wait, self.stream));
  if (self.memory) kf_status_free(PLUGIN(device, pool_trim));
  for (int i = 0; i < 2; i++) route_destroy(device, &self.candidates[i]);
  recording_release(&self.record);
  PLUGIN(device, stream_destroy, self.stream);
  return is_done && !isinf(seconds[1]);
}

void rehearse(kf_device *device, program *chosen) {
  trial *contest = &chosen->trial;
  if (!contest->is_doubtful || !trial_is_under_way(contest, chosen->runs) || !program_plan(chosen, WAY_BEST))
    return;
  double seconds[2] = {INFINITY, INFINITY};
  if (!program_plan(chosen, WAY_BEST)->can_rehearse || !time_both(device, chosen, seconds)) {
    trial_disqualify(contest, WAY_BEST);
    return;
  }
  for (int i = 0; i < 2 * MOST_SAMPLES; i++) {
    way how = i % 2 ? WAY_BEST : WAY_GRAPH;
    trial_start_sample(contest, how);
    if (trial_finish_sample(contest, how, seconds[i % 2])) verdict_save(device, chosen);
  }
}
