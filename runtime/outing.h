/* What runner.c, which cuts a region, shares with leg.c, which runs one stretch of it. */
#ifndef KFUSE_RUNTIME_OUTING_H
#define KFUSE_RUNTIME_OUTING_H

#include "runner.h"

/* One submission under way. */
typedef struct outing {
  runner *runner;
  submission *job;
  double pacing_ends;    /* 0 until it begins */
  double seconds_waited; /* for the compiler */
  bool is_foreseeable;   /* it is one stretch of an automatic queue */
} outing;

/* Needs no memory, and leaves no leg. */
KF_MUST_USE kf_status run_as_recorded(const outing *it, const recording *record, int first, int end);
/* The device has had the first `sent` launches of `part`. `now` need only say what kind of stretch it is. */
KF_MUST_USE kf_status run_stretch(outing *it, const recording *part, occasion now, int sent);

/* The way for a run that is not timed. */
way untimed_way(const outing *it, const program *chosen);
/* Runs the last steps of a plan, as `tail` says, with the values that its routine has. Those are the launches
 * of `record` before `end`. */
KF_MUST_USE kf_status run_tail(const outing *it, leg tail, const recording *record, int end);

#endif
