/* Says when a plan must be timed against the recorded launches before it is trusted, and whether that can be
 * done on stand-ins for the buffers. */
#include "analysis/taint.h"
#include "search/cost.h"
#include "search/groups.h"
#include "search/policy.h"

/* Estimates have been seen to be off by this factor. */
static const double ESTIMATE_ERROR = 2;

static bool is_harmless_on_any_data(const launch *l) {
  if (!l->summary || data_can_mislead(l->summary)) return false;
  EACH (s, l->summary->sites)
    if (site_buffer(l, s) == NONE ||
        (s->writes && l->recorded->kernel->fields[s->field].kind == KFJIT_VARIABLE))
      return false;
  return true;
}

bool can_rehearse(const region *r) {
  EACH (l, r->launches)
    if (!is_harmless_on_any_data(l)) return false;
  return true;
}

bool is_doubtful(const search *s, const assembly *made) {
  return made->moves_work && s->policy->times_doubtful_plans &&
         ESTIMATE_ERROR * made->seconds > made->unfused_seconds;
}
