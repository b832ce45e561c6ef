/* A stand-in for libcupti, which reports the stand-in driver's calls to one subscriber. */
#include "stand_in.h"
#include "support/status.h"
#include <stdint.h>
#include <string.h>

enum { SUCCESS, INVALID_PARAMETER, MULTIPLE_SUBSCRIBERS = 39, DRIVER_CALLS = 1 };
typedef void cupti_callback(void *context, int domain, uint32_t id, const void *details);

/* A call's ID is its place here. */
static const char *const calls[] = {"",
                                    "cuLaunchKernel",
                                    "cuLaunchKernelEx",
                                    "cuLaunchHostFunc",
                                    "cuGraphLaunch",
                                    "cuMemcpyAsync",
                                    "cuMemsetD8Async",
                                    "cuEventRecord",
                                    "cuStreamSynchronize"};
static bool enabled[KF_COUNT(calls)];
static cupti_callback *callback;

static void report(const char *function) {
  for (uint32_t id = 0; id < KF_COUNT(calls); id++)
    if (enabled[id] && strcmp(function, calls[id]) == 0) callback(NULL, DRIVER_CALLS, id, NULL);
}

int cuptiSubscribe(void **subscriber, cupti_callback *function, void *context) {
  if (stand_in.observer) return MULTIPLE_SUBSCRIBERS;
  memset(enabled, false, sizeof enabled);
  callback = function, stand_in.observer = report, *subscriber = enabled;
  return SUCCESS;
}

int cuptiUnsubscribe(void *subscriber) {
  stand_in.observer = NULL;
  return SUCCESS;
}

int cuptiGetCallbackName(int domain, uint32_t id, const char **name) {
  if (domain != DRIVER_CALLS || id >= KF_COUNT(calls)) return INVALID_PARAMETER;
  *name = calls[id];
  return SUCCESS;
}

int cuptiEnableCallback(uint32_t enable, void *subscriber, int domain, uint32_t id) {
  if (domain != DRIVER_CALLS || id >= KF_COUNT(calls)) return INVALID_PARAMETER;
  enabled[id] = enable;
  return SUCCESS;
}
