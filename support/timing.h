/* A clock, and statistics of its readings. */
#ifndef KFUSE_SUPPORT_TIMING_H
#define KFUSE_SUPPORT_TIMING_H

#include <stdlib.h>
#include <time.h>

static inline double kf_seconds_now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static inline int kf_ascending(const void *left, const void *right) {
  double a = *(const double *)left, b = *(const double *)right;
  return (a > b) - (a < b);
}

/* Sorts the samples. */
static inline double kf_median(double *samples, size_t count) {
  qsort(samples, count, sizeof *samples, kf_ascending);
  return samples[count / 2];
}

#endif
