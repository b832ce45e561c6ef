/* Holding launches back leaves the device idle until their region ends, which a fusion may not make up for.
 * So an automatic queue guesses at a region's first launch which program it will be. If that runs best as
 * recorded, its launches go out at once, and if it is on trial, its time starts then. A wrong guess costs
 * only speed. */
#ifndef KFUSE_RUNTIME_FORECAST_H
#define KFUSE_RUNTIME_FORECAST_H

#include "program.h"

enum { FORECAST_SLOTS = 256 };

typedef struct forecast {
  /* By the two regions before and the first launch. */
  struct {
    program *program;
    bool was_right;
  } slots[FORECAST_SLOTS];
  uint64_t earlier[2];
  size_t slot;       /* of the open region */
  program *expected; /* or NULL */
  choice choice;     /* for it */
} forecast;

/* Sets `expected`. */
void forecast_open(forecast *self, const kfjit_launch *first);
/* Whether the latest launch is the expected one. If not, nothing is expected any more. */
bool forecast_follows(forecast *self, const recording *record);
/* `actual` is NULL for a region of several stretches. */
void forecast_close(forecast *self, program *actual);
void forecast_forget(forecast *self, const program *gone);

#endif
