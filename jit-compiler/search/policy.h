/* Which of the legal plans are wanted. The searches ask here, and never test the user's setting themselves.
 */
#ifndef KFUSE_JIT_SEARCH_POLICY_H
#define KFUSE_JIT_SEARCH_POLICY_H

#include "search/search.h"

/* What a group would replace. */
typedef struct alternative {
  double seconds;
  int kernels;
} alternative;

typedef struct policy {
  /* Whether to fuse. Estimates are rough, so a gain may have to reach `factor`. */
  bool (*pays)(const group *fused, alternative apart, double factor);
  bool (*prefers)(const group *a, const group *b);
  /* Whether no other search need be asked. */
  bool (*settles_for)(const group *g);
  double least_gain;        /* as a share of the time, for which anything is searched for or compiled */
  uint32_t tolerated_spill; /* bytes in each thread */
  int sharers;              /* a block may take one in so many bytes of a processor's shared memory */
  bool may_be_frugal, avoids_slow_barriers, packs_heavy_parts, recompiles_lone_launches, times_doubtful_plans;
} policy;

const policy *policy_for(const kfjit_options *options);

static inline bool may_use_barriers(const search *s) {
  return !s->policy->avoids_slow_barriers || !s->device->slow_barriers;
}

#endif
