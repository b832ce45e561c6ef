#include "cache/claims.h"

#include "support/util.h"
#include <utlist.h>

static bool is_claimed(const claims *all, kfjit_key key) {
  for (const key_claim *it = all->held; it; it = it->next)
    if (keys_equal(it->key, key)) return true;
  return false;
}

void claim_take(key_claim *taken) {
  claims *all = taken->all;
  LOCKED(&all->lock);
  while (is_claimed(all, taken->key)) pthread_cond_wait(&all->released, &all->lock);
  DL_APPEND(all->held, taken);
}

void claim_release(key_claim *taken) {
  claims *all = taken->all;
  LOCKED(&all->lock);
  DL_DELETE(all->held, taken);
  pthread_cond_broadcast(&all->released);
}
