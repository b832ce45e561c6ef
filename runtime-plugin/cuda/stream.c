/* Streams and events. A kfp_stream is a CUstream, and a kfp_event a CUevent. */
#include "driver.h"

/* A blocking stream, so that an application's default-stream copies keep their order with it. */
static kf_status stream_create(kfp_device *device, kfp_stream **stream) {
  ENTER(device);
  CUstream created;
  KF_TRY(CUDA(cuStreamCreate, &created, CU_STREAM_DEFAULT));
  *stream = (kfp_stream *)created;
  return KF_OK;
}

static void stream_destroy(kfp_device *device, kfp_stream *stream) {
  GUARD(device);
  cuda.cuStreamDestroy((CUstream)stream);
}

static kf_status stream_wait(kfp_device *device, kfp_stream *stream) {
  ENTER(device);
  BESIDE_CAPTURES;
  return CUDA(cuStreamSynchronize, (CUstream)stream);
}

static kf_status stream_after(kfp_device *device, kfp_stream *stream, kfp_event *event) {
  ENTER(device);
  return CUDA(cuStreamWaitEvent, (CUstream)stream, (CUevent)event, CU_EVENT_WAIT_DEFAULT);
}

/* In doubt it says yes, which costs only speed. */
static bool stream_capturing(kfp_device *device, kfp_stream *stream) {
  GUARD(device);
  CUstreamCaptureStatus capture;
  return cuda.cuStreamIsCapturing((CUstream)stream, &capture) != CUDA_SUCCESS ||
         capture != CU_STREAM_CAPTURE_STATUS_NONE;
}

static kf_status copy(kfp_device *device, kfp_stream *stream, void *to, const void *from, size_t size) {
  ENTER(device);
  return CUDA(cuMemcpyAsync, (CUdeviceptr)to, (CUdeviceptr)from, size, (CUstream)stream);
}

static kf_status call(kfp_device *device, kfp_stream *stream, kf_callback *callback, void *context) {
  ENTER(device);
  return CUDA(cuLaunchHostFunc, (CUstream)stream, callback, context);
}

static kf_status event_create(kfp_device *device, bool timing, kfp_event **event) {
  ENTER(device);
  CUevent created;
  KF_TRY(CUDA(cuEventCreate, &created, timing ? CU_EVENT_DEFAULT : CU_EVENT_DISABLE_TIMING));
  *event = (kfp_event *)created;
  return KF_OK;
}

static void event_destroy(kfp_device *device, kfp_event *event) {
  GUARD(device);
  cuda.cuEventDestroy((CUevent)event);
}

static kf_status event_record(kfp_device *device, kfp_event *event, kfp_stream *stream) {
  ENTER(device);
  return CUDA(cuEventRecord, (CUevent)event, (CUstream)stream);
}

static kf_status event_wait(kfp_device *device, kfp_event *event) {
  ENTER(device);
  return CUDA(cuEventSynchronize, (CUevent)event);
}

static kf_status event_query(kfp_device *device, kfp_event *event, bool *happened) {
  ENTER(device);
  BESIDE_CAPTURES;
  CUresult result = cuda.cuEventQuery((CUevent)event);
  *happened = result == CUDA_SUCCESS;
  return result == CUDA_ERROR_NOT_READY ? KF_OK : driver_status(result, "cuEventQuery");
}

static kf_status event_elapsed(kfp_device *device, kfp_event *start, kfp_event *end, double *seconds) {
  ENTER(device);
  BESIDE_CAPTURES;
  float milliseconds;
  KF_TRY(driver_status(cuda.event_elapsed_time(&milliseconds, (CUevent)start, (CUevent)end),
                       "cuEventElapsedTime"));
  *seconds = milliseconds * 1e-3;
  return KF_OK;
}

void add_stream_functions(kf_plugin *table) {
  table->stream_create = stream_create;
  table->stream_destroy = stream_destroy;
  table->stream_wait = stream_wait;
  table->stream_after = stream_after;
  table->stream_capturing = stream_capturing;
  table->copy = copy;
  table->call = call;
  table->event_create = event_create;
  table->event_destroy = event_destroy;
  table->event_record = event_record;
  table->event_wait = event_wait;
  table->event_query = event_query;
  table->event_elapsed = event_elapsed;
}
