/* The block search: the real grid is that of one launch, the anchor, and the launches run one after another
 * in each block, with a barrier wherever a dependence crosses threads. */
#ifndef KFUSE_JIT_SEARCH_BLOCKS_BLOCKS_H
#define KFUSE_JIT_SEARCH_BLOCKS_BLOCKS_H

#include "search/search.h"

/* Repeats up to which a phase keeps its data in registers. */
enum { MOST_SHORT_PHASE = 40 };

/* An instance in the making. Its host is known by launch until the instances are in order. */
typedef struct member {
  instance instance;
  piece *piece;
  int launch;
  int position; /* the launch at whose place in the sequence it runs: its own, or its host's */
} member;

typedef LIST(member) member_list;

typedef struct block_draft {
  const search *s;
  const summary *anchor;
  part *part; /* has the anchor's tiling from the start, and the instances at the end */
  member_list members;
} block_draft;

static inline const launch *launch_of(const block_draft *d, const member *it) {
  return &d->s->region->launches.at[it->launch];
}
static inline bool is_attached(const member *it) { return it->instance.site != NONE; }
/* Visit to the elements that the site reaches. */
static inline isl_map *elements_at(const block_draft *d, const member *it, const site *at) {
  return visit_elements(d->s->region, d->part, &it->instance, at);
}

static inline const instance *host_in(const block_draft *d, const member *it) {
  EACH (host, d->members)
    if (is_attached(it) && host->launch == it->position) return &host->instance;
  return NULL;
}
/* Holds those elements. */
static inline isl_set *footprint_at(const block_draft *d, const member *it, const site *at) {
  return footprint_within(d->s->region, d->part, host_in(d, it), &it->instance, at);
}

/* In spread.c: ways to spread a launch over the real threads. Each returns no members if it does not apply.
 */
member_list as_resident(const block_draft *d, int l);
/* Each thread takes the virtual threads that reach what it reaches in launch `leader`, through buffer `b`. */
member_list as_phase(const block_draft *d, int l, int leader, int b);
/* The same for each visit to a site. */
member_list as_attached(const block_draft *d, int l, int leader, int b);

/* In order.c. */
/* The team across which `b`, of the later launch, must wait for `a`. If that is the grid, `why` says so. */
team team_between(const block_draft *d, const member *a, const member *b, refusal *why);
/* The members must be in the order of their launches. */
void place_barriers(block_draft *d);

/* In storage.c. Decides where each site goes, and adds the arrays. */
void place_sites(block_draft *d, const group *g);

/* In estimate.c, for a part that has its instances. */
/* Decides which loops are unrolled, and returns the instructions to compile. */
double unroll_loops(const block_draft *d);
void estimate_blocks(const block_draft *d, int back_offs, candidate *it);

#endif
