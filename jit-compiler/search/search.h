/* What the searches for a plan work with. A group is a set of launches that one search has a schedule for; it
 * comes to one part or, for a time loop, several in turn. Independent parts may then share a kernel.
 *
 * Nothing here has to be right: every plan goes through the checker. */
#ifndef KFUSE_JIT_SEARCH_SEARCH_H
#define KFUSE_JIT_SEARCH_SEARCH_H

#include "plan/variant.h"

typedef struct search {
  const region *region;
  const kf_device_info *device;
  const struct policy *policy;
  uint64_t workspace_limit;
  bool hurried;           /* somebody is waiting */
  bool overlaps_launches; /* the device can start a kernel early */
  LIST(kfjit_refusal) refusals;
  bool left_for_later; /* anything, because of the hurry */
} search;

/* A part, with what the search expects of it. */
typedef struct candidate {
  const part *part;
  int_list launches;
  double seconds;
  int words;  /* of parameters, at most */
  bool light; /* it needs so few registers that it can share a kernel with any other such part */
  /* From the tile search, which may shape it anew with less code. */
  const struct tiled_part *tiled;
  int instructions;
} candidate;

/* With no parts, it is one launch that runs as it was recorded. */
typedef struct group {
  int_list launches;
  LIST(candidate) parts;
  int64_t workspace;
  double seconds;
  int back_offs; /* how often its code has turned out to need too many registers */
} group;

typedef LIST(group) group_list;

/* How far a search got before it refused. The report gives the reason of the one that got furthest. */
typedef enum progress {
  NOT_APPLICABLE,  /* the launches are not of its kind */
  NO_MAPPING,      /* it could not relate their threads */
  NO_ORDER,        /* a dependence stood in the way */
  NO_ROOM_OR_GAIN, /* it had a legal schedule */
} progress;

typedef struct verdict {
  refusal why;
  progress progress;
  int fitting; /* of the tile search: how many launches from the first fit one grid */
} verdict;

/* The two searches. Each fills in a group from its launches and back-offs, unless its verdict has a reason.
 */
verdict search_tiles(search *s, group *g, bool in_several_parts);
verdict search_blocks(search *s, group *g);
/* Gives large tiles smaller patches, which compile much sooner. */
void hurry_tiles(search *s, group *g);

static inline void note_refusal(search *s, int first, int second, refusal why) {
  PUSH(s->refusals,
       (kfjit_refusal){.first = first, .second = second, .buffer = why.buffer, .reason = why.reason});
}

#define NO_GAIN "fused, they would be no faster"
#define TOO_MANY_PARAMETERS "together they have more parameters than a kernel can take"
/* The rest is left for what lowering adds. */
enum { MOST_PLANNED_WORDS = KFJIT_MAX_WORDS * 3 / 4 };

#endif
