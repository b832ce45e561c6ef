#include "stopwatch.h"

static lap *lap_at(stopwatch *self, int index) { return &self->laps[(self->oldest + index) % MOST_LAPS]; }

bool stopwatch_start(kf_device *device, stopwatch *self, kfp_stream *stream) {
  if (self->count == MOST_LAPS) return false;
  lap *next = lap_at(self, self->count);
  return (next->start || succeeded(PLUGIN(device, event_create, true, &next->start))) &&
         (next->end || succeeded(PLUGIN(device, event_create, true, &next->end))) &&
         succeeded(PLUGIN(device, event_record, next->start, stream));
}

void stopwatch_stop(kf_device *device, stopwatch *self, kfp_stream *stream, program *timed, way how) {
  lap *next = lap_at(self, self->count);
  if (!succeeded(PLUGIN(device, event_record, next->end, stream))) return;
  next->program = timed, next->way = how;
  trial_start_sample(&timed->trial, how);
  self->count++;
}

/* A failure is the device's, and the user's next wait meets it too. */
void stopwatch_read(kf_device *device, stopwatch *self) {
  while (self->count) {
    const lap *oldest = lap_at(self, 0);
    bool has_ended = false, can_tell = succeeded(PLUGIN(device, event_query, oldest->end, &has_ended));
    if (can_tell && !has_ended) return;
    if (!can_tell ||
        !succeeded(PLUGIN(device, event_elapsed, oldest->start, oldest->end, &self->last_seconds)))
      self->last_seconds = -1;
    if (oldest->program && trial_finish_sample(&oldest->program->trial, oldest->way, self->last_seconds))
      verdict_save(device, oldest->program);
    self->oldest = (self->oldest + 1) % MOST_LAPS;
    self->count--;
  }
}

void stopwatch_forget(stopwatch *self, const program *gone) {
  for (int i = 0; i < self->count; i++)
    if (lap_at(self, i)->program == gone) lap_at(self, i)->program = NULL;
}

void stopwatch_destroy(kf_device *device, stopwatch *self) {
  for (const lap *it = self->laps; it < self->laps + MOST_LAPS; it++) {
    if (it->start) PLUGIN(device, event_destroy, it->start);
    if (it->end) PLUGIN(device, event_destroy, it->end);
  }
}
