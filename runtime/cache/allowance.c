/* The next run starts on a job at once, so its search gets a share of a whole run, however late it began in
 * this one. If it had most of a run and still did not end, it gets half as much each time.
 *
 * A smaller allowance may change the plan, and so waste the kernels that are saved. So a job that only lacked
 * its code keeps what it had. */
#include "cache/allowance.h"

#include <math.h>

/* The rest of the run is for the plan's code. */
static const double SHARE_OF_RUN = 0.75;
/* Enough to describe a few launches. */
static const double LEAST_SECONDS = 0.05;

double next_allowance(cut_off job) {
  if (job.awaits_code) return job.allowed;
  double seconds = SHARE_OF_RUN * job.process / fmax(job.rivals, 1);
  if (job.allowed > 0) seconds = job.ran > job.process / 2 ? fmin(seconds, job.allowed / 2) : job.allowed;
  return fmax(seconds, LEAST_SECONDS);
}
