/* Fused kernels that are loaded on the device. Any thread may take or drop a reference. */
#ifndef KFUSE_RUNTIME_CACHE_CODE_H
#define KFUSE_RUNTIME_CACHE_CODE_H

#include "cache/claims.h"
#include "fusion.h"
#include <kfuse/plugin.h>
#include <pthread.h>

typedef struct cached_code {
  struct cached_code *prev, *next;
  kfjit_key key;
  _Atomic size_t references; /* by plans */
  kfp_code *code;
  kfp_function *function;
  kfjit_resources resources;
} cached_code;

typedef struct code_cache {
  pthread_mutex_t lock; /* for the entries */
  cached_code *entries; /* the latest first */
  _Atomic size_t count, compiled;
  claims claims; /* on code that is being assembled */
} code_cache;

/* Who asks. */
typedef struct code_client {
  kf_device *device;
  const _Atomic bool *cancelled; /* a background job's flag, or NULL */
  bool cannot_wait;              /* so PTX on disk counts as missing */
} code_client;

/* A reference to code in memory, or else on disk; NULL if it is in neither. */
cached_code *code_cache_take(const code_client *client, kfjit_key key);
kfjit_code_store code_cache_store(code_client *client);
/* Unloads the oldest code that no plan uses, if there is too much of it. */
void code_cache_shrink(kf_device *device);
/* For closing: the first takes all code off the device, and the second frees the entries. */
void code_cache_unload(kf_device *device);
void code_cache_clear(kf_device *device);

/* Loading any code through the disk cache. These take no lock. */
bool code_load_saved(kf_device *device, kfjit_key key, kfp_code **loaded);
KF_MUST_USE kf_status code_load_and_save(kf_device *device, kfjit_key key, const kfjit_code *code,
                                         kfp_code **loaded);

#endif
