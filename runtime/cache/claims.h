/* Keeps two threads from making the same thing at once, also for two devices that share the disk cache. */
#ifndef KFUSE_RUNTIME_CACHE_CLAIMS_H
#define KFUSE_RUNTIME_CACHE_CLAIMS_H

#include "cache/key.h"

typedef struct key_claim {
  struct key_claim *prev, *next;
  kfjit_key key;
} key_claim;

void claim_take(key_claim *taken);
void claim_release(key_claim *taken);
/* Waits until no other thread claims that key, and claims it to the end of the block. */
#define CLAIMED(wanted)                                                                                      \
  __attribute__((cleanup(claim_release))) key_claim claimed_ = {.key = (wanted)};                            \
  claim_take(&claimed_)

/* In the child of a fork. */
void claims_forget(void);

#endif
