/* Locks are taken in this order: queues_lock, one queue's lock, a plan's claim, the pool's, the plan cache's,
 * and last those of the code cache, the allocations and the resources. */
#ifndef KFUSE_RUNTIME_DEVICE_H
#define KFUSE_RUNTIME_DEVICE_H

#include "allocations.h"
#include "cache/background.h"
#include "cache/code.h"
#include "cache/disk.h"
#include "cache/plans.h"
#include "cache/reading.h"
#include "settings.h"
#include <kfuse/kfuse.h>
#include <kfuse/plugin.h>

/* The first member of each event, sequence and module, so that closing the device can release it. */
typedef struct resource {
  struct resource *prev, *next;
  kf_status (*release)(struct resource *resource); /* also removes it */
} resource;

/* A kernel, or a whole text, that is read when it is first asked for. */
typedef struct lazy_kernel {
  reading *reading;
  kf_module *module; /* once that is done */
} lazy_kernel;

struct kf_device {
  const kf_plugin *plugin; /* NULL in an absent device, which only compiles (cache/agenda.c) */
  kfp_device *native;
  kf_device_info info;
  settings settings;
  kfjit *jit;

  allocations allocations;
  disk_cache disk;
  code_cache code;
  plan_cache plans;
  background background;
  _Atomic uint64_t workspace_bytes;
  _Atomic kf_status unreported; /* met by a wait of kfuse's own, and kept for the user's next one */

  pthread_mutex_t queues_lock, resources_lock, builtins_lock;
  kf_queue *queues;
  resource *resources;
  shared_text *builtins_source;
  lazy_kernel builtins; /* for fills and copies */
};

/* Calls a function of the device's plugin. */
#define PLUGIN(device, function, ...) (device)->plugin->function((device)->native, ##__VA_ARGS__)

static inline bool device_is_cuda(const kf_device *device) {
  return strcmp(device->info.target, "nvptx") == 0;
}
/* Fails, saying that the device has no `things`, unless it takes CUDA's handles. */
KF_MUST_USE kf_status device_require_cuda(const kf_device *device, const char *things);

void device_add_resource(kf_device *device, resource *added, kf_status (*release)(resource *));
void device_remove_resource(kf_device *device, resource *removed);
/* Waits for the device on kfuse's own account, and says whether all is well. */
bool device_settle(kf_device *device);
KF_MUST_USE kf_status device_take_unreported(kf_device *device);
/* Submits every queue's work, and then waits for the device. `cause` is for the report. */
KF_MUST_USE kf_status device_drain(kf_device *device, const char *cause);

#endif
