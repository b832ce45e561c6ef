/* Changes the addresses in a kept recording. */
#ifndef KFUSE_RUNTIME_REBIND_H
#define KFUSE_RUNTIME_REBIND_H

#include "recording.h"

typedef struct rebinder {
  kf_device *device;
  recording *record;
  kfjit_reach *reaches; /* for each value; NULL until one is needed. The owner frees it. */
} rebinder;

/* As kf_sequence_rebind takes them. */
typedef struct moves {
  size_t count;
  void *const *from, *const *to;
  const size_t *sizes;
} moves;

/* These change nothing if they fail. */
KF_MUST_USE kf_status rebind_arrays(rebinder *self, const moves *arrays);
/* `value` has the parameter's size. */
KF_MUST_USE kf_status rebind_parameter(rebinder *self, uint32_t launch, const kf_slot *parameter,
                                       const void *value);

#endif
