/* Fused kernels that are loaded on the device, or ready to be. Any thread may take or drop a reference. */
#ifndef KFUSE_RUNTIME_CACHE_CODE_H
#define KFUSE_RUNTIME_CACHE_CODE_H

#include "cache/key.h"
#include "fusion.h"
#include "support/list.h"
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

typedef struct shelved_code shelved_code;

typedef struct code_cache {
  pthread_mutex_t lock; /* for the two lists */
  cached_code *entries; /* the latest first */
  shelved_code *shelf;  /* the oldest first */
  _Atomic size_t count, compiled;
  LIST(kfjit_key) unfinished; /* what background jobs have shaped and not finished; under the pool's lock */
} code_cache;

/* How far a background job has got, which exit looks at. */
typedef struct job_progress {
  _Atomic double started_at; /* 0 until it begins to plan */
  _Atomic int awaited_kernels;
} job_progress;

/* Who asks. */
typedef struct code_client {
  kf_device *device;
  const _Atomic bool *cancelled; /* a background job's flag, or NULL */
  job_progress *progress;        /* a background planner's, or NULL */
  bool cannot_wait;              /* so only finished code on disk counts */
} code_client;

/* Either of these adds code: the first keeps a copy to be loaded later, and the second loads it now. */
KF_MUST_USE kf_status code_cache_shelve(code_cache *cache, kfjit_key key, const kfjit_code *code,
                                        kfjit_resources resources);
KF_MUST_USE kf_status code_cache_load(const code_client *client, kfjit_key key, const kfjit_code *code,
                                      kfjit_resources *resources);
bool code_cache_has(const code_client *client, kfjit_key key, kfjit_resources *resources);
/* A reference to code that has been added, which is loaded by then. */
KF_MUST_USE kf_status code_cache_take(const code_client *client, kfjit_key key, cached_code **taken);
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
