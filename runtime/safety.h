/* Whether a launch cannot fail, for a client that wants to answer a wait before the launch has run. */
#ifndef KFUSE_RUNTIME_SAFETY_H
#define KFUSE_RUNTIME_SAFETY_H

#include "device.h"

enum { SAFETY_SLOTS = 512 };

/* For each kernel and shape that was asked about lately. Empty when zeroed. */
typedef struct safety {
  struct history *slots[SAFETY_SLOTS];
} safety;

bool is_latest_launch_safe(kf_device *device, safety *self, const recording *record);
void safety_destroy(safety *self);

#endif
