#include "search/policy.h"

static bool is_faster(const group *fused, alternative apart, double factor) {
  return factor * fused->seconds < apart.seconds;
}
static bool takes_less_time(const group *a, const group *b) { return a->seconds < b->seconds; }
static bool is_one_light_part(const group *g) { return g->parts.count == 1 && g->parts.at->light; }

static const policy BY_COST = {.pays = is_faster,
                               .prefers = takes_less_time,
                               .settles_for = is_one_light_part,
                               /* Less than a timing can tell. */
                               .least_gain = 0.01,
                               /* Fitted, as is the next. */
                               .tolerated_spill = 96,
                               /* More would cost more in occupancy than it saves. */
                               .sharers = 4,
                               .may_be_frugal = true,
                               .avoids_slow_barriers = true,
                               .recompiles_lone_launches = true,
                               .times_doubtful_plans = true};

static bool saves_a_kernel(const group *fused, alternative apart, __attribute__((unused)) double factor) {
  return fused->parts.count < apart.kernels;
}
static bool has_fewer_parts(const group *a, const group *b) { return a->parts.count < b->parts.count; }
static bool is_one_part(const group *g) { return g->parts.count == 1; }

static const policy LARGEST_GROUPS = {.pays = saves_a_kernel,
                                      .prefers = has_fewer_parts,
                                      .settles_for = is_one_part,
                                      .tolerated_spill = UINT32_MAX,
                                      .sharers = 1,
                                      .packs_heavy_parts = true};

const policy *policy_for(const kfjit_options *options) {
  return options->always ? &LARGEST_GROUPS : &BY_COST;
}
