/* Keeps two threads from making the same thing at once. */
#ifndef KFUSE_RUNTIME_CACHE_CLAIMS_H
#define KFUSE_RUNTIME_CACHE_CLAIMS_H

#include "cache/key.h"
#include <pthread.h>

typedef struct key_claim {
  struct key_claim *prev, *next;
  kfjit_key key;
} key_claim;

typedef struct claims {
  pthread_mutex_t lock;
  pthread_cond_t released;
  key_claim *held;
} claims;

/* Waits until no other thread holds a claim with that key. */
void claim_take(claims *all, key_claim *taken);
void claim_release(claims *all, key_claim *taken);

#endif
