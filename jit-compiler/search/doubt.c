/* Says when a plan should be timed against the recorded launches before it is trusted. That is done on
 * stand-ins for the buffers, so the launches must be harmless whatever data they are given. */
#include "analysis/taint.h"
#include "search/cost.h"
#include "search/groups.h"
#include "search/policy.h"

/* Estimates have been seen to be off by this factor. */
static const double ESTIMATE_ERROR = 2;

static bool can_rehearse(const launch *l) {
  if (!l->summary || data_can_mislead(l->summary)) return false;
  EACH (s, l->summary->sites)
    if (site_buffer(l, s) == NONE ||
        (s->writes && l->recorded->kernel->fields[s->field].kind == KFJIT_VARIABLE))
      return false;
  return true;
}

bool is_doubtful(const search *s, const assembly *made) {
  double apart = 0;
  for (int l = 0; l < s->region->launches.count; l++) apart += unfused_seconds(s, l);
  bool doubtful =
      made->moves_work && s->policy->times_doubtful_plans && ESTIMATE_ERROR * made->seconds > apart;
  EACH (l, s->region->launches) doubtful = doubtful && can_rehearse(l);
  return doubtful;
}
