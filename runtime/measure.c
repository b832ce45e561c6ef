#include "measure.h"

#include "program.h"
#include "support/timing.h"
#include <math.h>

enum { ROUNDS = 4, SEED_BYTES = 4096, MOST_RUNS = 64 };
static const double batch_seconds = 2e-4;

typedef struct contest {
  kf_device *device;
  kfp_stream *stream;
  char *memory; /* the workspace, then the stand-ins */
  recording record;
  program *candidates[2]; /* unfused, and planned */
} contest;

/* 0x3f in every byte is an ordinary number in each floating-point type, which takes no slow path. */
static kf_status fill(const contest *self, size_t size) {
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

static kf_status time_batch(const contest *self, program *candidate, int runs, double *seconds) {
  double start = kf_seconds_now();
  size_t launched;
  for (int run = 0; run < runs; run++)
    KF_TRY(program_run(self->device, candidate, self->stream, true, &launched));
  KF_TRY(PLUGIN(self->device, stream_wait, self->stream));
  *seconds = fmin(*seconds, (kf_seconds_now() - start) / runs);
  return KF_OK;
}

static kf_status compete(contest *self, const recording *record, cached_plan *plan, double seconds[2]) {
  KF_TRY(recording_keep(&self->record, record));
  uint64_t workspace = plan->plan->workspace_bytes, *values = self->record.values.at;
  uint64_t size = workspace + kfjit_plan_relocate(plan->plan, values, 0);
  if (size > self->device->settings.workspace_limit) return KF_OK;
  KF_TRY(PLUGIN(self->device, pool_allocate, self->stream, size, (void **)&self->memory));
  KF_TRY(fill(self, size));
  kfjit_plan_relocate(plan->plan, values, (uintptr_t)self->memory + workspace);
  recording_write_values(&self->record);
  for (int i = 0; i < 2; i++) {
    plan->references += i;
    KF_TRY(program_create(self->device, &self->record, (request){0}, i ? plan : NULL, &self->candidates[i]));
    KF_TRY(program_bind(self->device, self->candidates[i], &self->record, self->memory));
  }
  /* They take turns, and the best batch counts, since the user's own work may be running too. */
  for (int round = 0; round < 2 * ROUNDS; round++) {
    int runs = (int)fmax(1, fmin(batch_seconds / seconds[round % 2], MOST_RUNS));
    KF_TRY(time_batch(self, self->candidates[round % 2], runs, &seconds[round % 2]));
  }
  return KF_OK;
}

bool plan_is_outrun(kf_device *device, const recording *record, cached_plan *plan) {
  contest self = {.device = device};
  if (!device->plugin->pool_allocate || !succeeded(PLUGIN(device, stream_create, &self.stream))) return false;
  double seconds[2] = {INFINITY, INFINITY};
  bool outrun = succeeded(compete(&self, record, plan, seconds)) && seconds[0] < seconds[1];
  if (self.memory) kf_status_free(PLUGIN(device, pool_release, self.stream, self.memory));
  kf_status_free(PLUGIN(device, stream_wait, self.stream));
  if (self.memory) kf_status_free(PLUGIN(device, pool_trim));
  for (int i = 0; i < 2; i++)
    if (self.candidates[i]) program_destroy(device, self.candidates[i]);
  recording_release(&self.record);
  PLUGIN(device, stream_destroy, self.stream);
  return outrun;
}
