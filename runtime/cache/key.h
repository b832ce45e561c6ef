/* Content hashes. */
#ifndef KFUSE_RUNTIME_CACHE_KEY_H
#define KFUSE_RUNTIME_CACHE_KEY_H

#include "jit.h"
#include <xxhash.h>

static inline kfjit_key hash_bytes(const void *bytes, size_t size) {
  XXH128_hash_t hash = XXH3_128bits(bytes, size);
  return (kfjit_key){hash.low64, hash.high64};
}

/* The hash of what gave `key`, followed by `bytes`. */
static inline kfjit_key hash_more(kfjit_key key, const void *bytes, size_t size) {
  return hash_bytes((kfjit_key[]){key, hash_bytes(bytes, size)}, 2 * sizeof key);
}

/* A short hash of two numbers, where a collision costs only speed. */
static inline uint64_t mix_number(uint64_t hash, uint64_t number) {
  return XXH3_64bits_withSeed(&number, sizeof number, hash);
}

static inline bool keys_equal(kfjit_key a, kfjit_key b) { return a.low == b.low && a.high == b.high; }

#endif
