#include "stopwatch.h"

static lap *lap_at(stopwatch *self, int index) { return &self->laps[(self->oldest + index) % MOST_LAPS]; }

static bool record(kf_device *device, kfp_event **event, kfp_stream *stream) {
  return (*event || succeeded(PLUGIN(device, event_create, true, event))) &&
         succeeded(PLUGIN(device, event_record, *event, stream));
}

bool stopwatch_start(kf_device *device, stopwatch *self, kfp_stream *stream) {
  return self->count < MOST_LAPS && record(device, &lap_at(self, self->count)->start, stream);
}

void stopwatch_stop(kf_device *device, stopwatch *self, kfp_stream *stream, program *timed, way how) {
  lap *next = lap_at(self, self->count);
  if (self->count == MOST_LAPS || !record(device, &next->end, stream)) return;
  next->program = timed, next->way = how;
  if (timed) trial_start_sample(&timed->trial, how);
  self->count++;
}

void stopwatch_mark(kf_device *device, stopwatch *self, kfp_stream *stream) {
  stopwatch_stop(device, self, stream, NULL, WAY_DIRECT);
}

/* A failure is the device's, and the user's next wait meets it too. */
void stopwatch_read(kf_device *device, stopwatch *self) {
  for (; self->count; self->oldest = (self->oldest + 1) % MOST_LAPS, self->count--) {
    const lap *oldest = lap_at(self, 0);
    bool has_ended = false;
    if (succeeded(PLUGIN(device, event_query, oldest->end, &has_ended)) && !has_ended) return;
    if (!oldest->program) continue;
    double seconds = -1;
    if (has_ended) kf_status_free(PLUGIN(device, event_elapsed, oldest->start, oldest->end, &seconds));
    if (trial_finish_sample(&oldest->program->trial, oldest->way, seconds))
      verdict_save(device, oldest->program);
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
