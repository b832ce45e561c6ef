/* Keeps two threads from making the same thing at once. */
#ifndef KFUSE_RUNTIME_CACHE_CLAIMS_H
#define KFUSE_RUNTIME_CACHE_CLAIMS_H

#include "cache/key.h"
#include <pthread.h>

typedef struct key_claim {
  struct key_claim *prev, *next;
  struct claims *all;
  kfjit_key key;
} key_claim;

typedef struct claims {
  pthread_mutex_t lock;
  pthread_cond_t released;
  key_claim *held;
} claims;

void claim_take(key_claim *taken);
void claim_release(key_claim *taken);
/* Waits until no other thread claims `wanted` among those claims, and claims it to the end of the block. */
#define CLAIMED(among, wanted)                                                                               \
  __attribute__((cleanup(claim_release))) key_claim claimed_ = {.all = (among), .key = (wanted)};            \
  claim_take(&claimed_)

#endif
