#include "cache/claims.h"

#include "support/util.h"
#include <utlist.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t released = PTHREAD_COND_INITIALIZER;
static key_claim *held;

static bool is_claimed(kfjit_key key) {
  for (const key_claim *it = held; it; it = it->next)
    if (keys_equal(it->key, key)) return true;
  return false;
}

void claim_take(key_claim *taken) {
  LOCKED(&lock);
  while (is_claimed(taken->key)) pthread_cond_wait(&released, &lock);
  DL_APPEND(held, taken);
}

void claim_release(key_claim *taken) {
  LOCKED(&lock);
  DL_DELETE(held, taken);
  pthread_cond_broadcast(&released);
}

void claims_forget(void) {
  lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
  released = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
  held = NULL;
}
