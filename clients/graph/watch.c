/* The default stream cannot be captured. But while any blocking stream is, the driver refuses work on the
 * default stream and marks that capture as broken, so a watch on it captures a stream of its own. */
#include "application/calls.h"
#include "support/util.h"
#include <kfuse/graph.h>

struct kf_watch {
  kfp_device device;
  CUstream stream;
  bool owns_stream;
};

static kf_status set_up(kf_watch *watch, int ordinal) {
  CUcontext context;
  KF_TRY(CUDA(cuDeviceGet, &watch->device.ordinal, ordinal));
  KF_TRY(CUDA(cuDevicePrimaryCtxRetain, &context, watch->device.ordinal));
  watch->device.context = context;
  if (!is_default_stream(watch->stream)) return KF_OK;
  ENTER(&watch->device);
  KF_TRY(CUDA(cuStreamCreate, &watch->stream, CU_STREAM_DEFAULT));
  watch->owns_stream = true;
  return KF_OK;
}

kf_status kf_watch_create(kf_device *device, void *stream, kf_watch **watch) {
  REQUIRE(device);
  REQUIRE(watch);
  *watch = NULL;
  const char *name = kf_device_get_info(device)->name;
  if (strncmp(name, "cuda:", strlen("cuda:")) != 0)
    return kf_fail(KF_UNSUPPORTED, "%s has no streams to watch", name);
  KF_TRY(calls_start());
  kf_watch *created = calloc(1, sizeof *created);
  if (!created) return kf_out_of_memory();
  created->stream = stream;
  kf_status status = set_up(created, (int)strtol(name + strlen("cuda:"), NULL, 10));
  if (status)
    kf_watch_destroy(created);
  else
    *watch = created;
  return status;
}

void kf_watch_destroy(kf_watch *watch) {
  if (!watch) return;
  if (watch->owns_stream) cuda.cuStreamDestroy(watch->stream);
  if (watch->device.context) cuda.cuDevicePrimaryCtxRelease(watch->device.ordinal);
  free(watch);
}

kf_status kf_watch_start(kf_watch *watch) {
  REQUIRE(watch);
  ENTER(&watch->device);
  return kf_annotate(CALL(cuStreamBeginCapture, watch->stream, CU_STREAM_CAPTURE_MODE_RELAXED),
                     "cannot watch the stream, which may already be capturing");
}

kf_status kf_watch_check(kf_watch *watch) {
  REQUIRE(watch);
  ENTER(&watch->device);
  CUstreamCaptureStatus capture;
  CUgraph graph;
  size_t nodes = 0;
  KF_TRY(CALL(cuStreamGetCaptureInfo_v3, watch->stream, &capture, NULL, &graph, NULL, NULL, NULL));
  if (capture == CU_STREAM_CAPTURE_STATUS_NONE)
    return kf_fail(KF_INVALID_ARGUMENT, "the watch is not started");
  if (capture == CU_STREAM_CAPTURE_STATUS_ACTIVE) KF_TRY(CALL(cuGraphGetNodes, graph, NULL, &nodes));
  if (capture == CU_STREAM_CAPTURE_STATUS_ACTIVE && !nodes) return KF_OK;
  return kf_fail(KF_INVALID_STATE,
                 "another library used the stream while kfuse was recording; its work did not run");
}

kf_status kf_watch_stop(kf_watch *watch) {
  kf_status status = kf_watch_check(watch);
  if (kf_status_code(status) == KF_INVALID_ARGUMENT) return status;
  GUARD(&watch->device);
  CUgraph graph = NULL;
  kf_keep_first(&status, CALL(cuStreamEndCapture, watch->stream, &graph));
  if (graph) cuda.cuGraphDestroy(graph);
  return status;
}
