/* What the search for a plan works with. A group is a set of launches that one schedule runs; it comes to one
 * part or, for a time loop, several in turn. Independent parts may then share a kernel. */
#ifndef KFUSE_JIT_PLAN_PLANNER_H
#define KFUSE_JIT_PLAN_PLANNER_H

#include "analysis/region.h"
#include "analysis/slice.h"

typedef struct planner {
  kfjit *jit;
  const kf_device_info *device;
  const kfjit_options *options;
  region *region;
  LIST(kfjit_refusal) refusals;
  bool left_for_later; /* anything, because of a hurry */
} planner;

/* What a part does with a buffer that its launches write. */
typedef struct outcome {
  int buffer;
  kfjit_place place;
  bool stored;
} outcome;

typedef struct part {
  struct tile_pass *tiles; /* one of these two */
  const struct block_plan *blocks;
  int_list launches;
  int64_t block_count;
  int threads;
  int resident; /* blocks that a processor should hold at once; 0 leaves it to the driver */
  int words;    /* of parameters, at most */
  bool light;   /* it needs so few registers that it can share a kernel with any other such part */
  double seconds;
  const char *description;
  LIST(outcome) outcomes;
} part;

typedef struct group {
  int_list launches;
  LIST(part) parts;
  int64_t workspace;
  double seconds;
  int caution; /* how often its code has turned out to need too many registers */
} group;

/* These fill in a group from its launches and caution, or refuse. */
void plan_tiles(planner *p, group *g, int *refused, bool in_passes);
void plan_blocks(planner *p, group *g);
/* The same, but it returns the refusal. */
refusal try_plan_blocks(planner *p, group *g);
/* Gives large tiles smaller patches, which compile much sooner. */
void hurry_tiles(planner *p, group *g);
/* Checks a finished group against the dependences, without the search's reasoning. Refuses if it is wrong. */
void verify_group(const region *r, const group *g);

typedef LIST(group) group_list;
/* Covers launches `first` up to `end`, in an order that keeps their dependences. A group with no parts is one
 * launch that runs as it was recorded. */
group_list find_groups(planner *p, int first, int end);
/* Plans the group again with more caution, or returns its launches one by one. */
group_list back_off(planner *p, const group *g, refusal why);

/* Parts that run side by side in one launch; with none, one recorded launch. */
typedef struct bundle {
  LIST(const part *) parts;
  int_list launches;
  int_list groups; /* of each part */
  bool backward;   /* its blocks run from last to first */
  bool open;       /* to more parts */
} bundle;

typedef LIST(bundle) bundle_list;
bundle_list bundle_groups(planner *p, group_list groups);

#endif
