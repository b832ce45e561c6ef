/* Cuts a long region into stretches that recur, so that a few plans serve a loop of any length. */
#ifndef KFUSE_RUNTIME_LOOPS_H
#define KFUSE_RUNTIME_LOOPS_H

#include "recording.h"
#include <kfuse/queue.h>

typedef enum stretch_kind {
  STRETCH_OTHER,
  STRETCH_TURNS,    /* as many whole turns of a loop as a stretch can hold */
  STRETCH_REMAINDER /* fewer, after such a stretch */
} stretch_kind;

typedef struct stretch {
  stretch_kind kind;
  int count;
} stretch;

/* The loop that the last stretch was of. */
typedef struct loop {
  int period, length; /* of a turn and of a stretch, in launches; 0 if there is no loop */
  uint64_t signatures[KF_QUEUE_STRETCH];
} loop;

/* The stretch that starts at launch `first`. It depends on the next KF_QUEUE_WINDOW launches, so the
 * recording must have that many or be complete. */
stretch next_stretch(loop *current, const recording *record, int first);

/* Sets `is_counter` for each value of a stretch that moves on with the turns of a loop within it. */
void find_loop_counters(const recording *record, bool *is_counter);

/* In phase.c. The launch of a turn before which to cut, counted from `first`. `identities` tells the turn's
 * launches apart. */
int best_phase(const recording *record, int first, int period, const uint64_t *identities);

#endif
