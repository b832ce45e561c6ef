/* Times runs between two events, which are read without waiting. */
#ifndef KFUSE_RUNTIME_STOPWATCH_H
#define KFUSE_RUNTIME_STOPWATCH_H

#include "program.h"

enum { MOST_LAPS = 16 };

typedef struct lap {
  kfp_event *start, *end;
  program *program; /* NULL once it is gone, and for a mark */
  way way;
} lap;

/* A ring of the laps that the device has not finished. */
typedef struct stopwatch {
  lap laps[MOST_LAPS];
  int oldest, count;
} stopwatch;

/* False if there can be no lap now. One that is not stopped is forgotten at the next start. */
bool stopwatch_start(kf_device *device, stopwatch *self, kfp_stream *stream);
void stopwatch_stop(kf_device *device, stopwatch *self, kfp_stream *stream, program *timed, way how);
/* A lap with no time, which only shows how far the device has got. */
void stopwatch_mark(kf_device *device, stopwatch *self, kfp_stream *stream);
/* Gives each program the times of its finished laps. */
void stopwatch_read(kf_device *device, stopwatch *self);
void stopwatch_forget(stopwatch *self, const program *gone);
void stopwatch_destroy(kf_device *device, stopwatch *self);

#endif
