/* Handing a queue's recording to the device. Whatever goes wrong before the first launch, the recorded
 * launches still run, unfused. */
#include "queue.h"

#include <stdio.h>

bool queue_is_captured(kf_queue *queue) {
  return queue->stream_is_shared && queue->device->plugin->stream_capturing &&
         PLUGIN(queue->device, stream_capturing, queue->stream);
}

request queue_request(kf_queue *queue, unsigned flags) {
  const settings *chosen = &queue->device->settings;
  request wanted = {.always = chosen->always || (flags & KF_FUSION_REQUIRE)};
  wanted.hurried = !wanted.always && !(flags & KF_FUSION_BEST);
  if (flags & KF_FUSION_VOUCH_BLOCK) wanted.vouch = KFJIT_VOUCH_BLOCK;
  if (flags & KF_FUSION_VOUCH_THREAD) wanted.vouch = KFJIT_VOUCH_THREAD;
  if (flags & KF_FUSION_NONE) wanted.unfused_because = "fusion was cancelled";
  if (chosen->disabled) wanted.unfused_because = "KFUSE_DISABLE is set";
  return wanted;
}

void log_program(kf_device *device, program *runnable, const char *cause) {
  if (!device->settings.log || runnable->logged_cause == cause) return;
  runnable->logged_cause = cause;
  kf_report *report = NULL;
  if (succeeded(program_report(device, runnable, cause, &report))) fprintf(stderr, "kfuse: %s", report->text);
  kf_report_free(report);
}

/* Needs no memory. */
static kf_status run_as_recorded(kf_queue *queue, size_t *launched) {
  for (*launched = 0; *launched < (size_t)queue->recording.launches.count; ++*launched) {
    kfp_launch launch = recording_launch(&queue->recording, *launched);
    KF_TRY(PLUGIN(queue->device, launch, queue->stream, &launch));
  }
  return KF_OK;
}

static kf_status run(kf_queue *queue, request wanted, const char *cause, size_t *launched) {
  /* A captured graph would outlive the cached code and the workspace that it points to. */
  bool captured = queue_is_captured(queue);
  if (captured) wanted.unfused_because = "the stream is being captured";
  for (;; wanted.unfused_because = "the device refused the planned launch") {
    program *runnable = NULL;
    queue->ended_by = NULL;
    if (!succeeded(runner_prepare(&queue->runner, &queue->recording, wanted, &runnable)))
      return run_as_recorded(queue, launched);
    queue->ended_by = cause;
    log_program(queue->device, runnable, cause);
    kf_status status = program_run(queue->device, runnable, queue->stream, !captured, launched);
    if (!status || *launched || !program_plan(runnable)) return status;
    kf_status_free(status);
  }
}

kf_status queue_end_region(kf_queue *queue) {
  kf_status status = KF_OK;
  recording_clear(&queue->recording);
  EACH (event, queue->events) {
    kf_keep_first(&status, PLUGIN(queue->device, event_record, (*event)->native, queue->stream));
    (*event)->pending = NULL;
  }
  EACH (memory, queue->freed)
    kf_keep_first(&status, allocations_release(queue->device, *memory, &queue->stream));
  queue->events.count = queue->freed.count = 0;
  return status;
}

kf_status queue_run_region(kf_queue *queue, request wanted, const char *cause) {
  if (!queue->recording.launches.count) return KF_OK;
  size_t launched = 0;
  kf_status status = run(queue, wanted, cause, &launched);
  queue->statistics.launches_queued += queue->recording.launches.count;
  queue->statistics.launches_run += launched;
  queue->statistics.regions++;
  kf_keep_first(&status, queue_end_region(queue));
  return status;
}

kf_status queue_submit(kf_queue *queue, const char *cause) {
  if (!queue->recording.launches.count) return KF_OK;
  request wanted = queue_request(queue, 0);
  wanted.in_background = !queue->in_fusion_mode && !wanted.always;
  wanted.hurried &= !wanted.in_background;
  if (queue->recording.launches.count == 1 && !wanted.unfused_because)
    wanted.unfused_because = "the region has only one launch";
  queue->split_by = cause;
  return queue_run_region(queue, wanted, cause);
}

kf_status queue_submit_for_other(kf_queue *queue, const char *cause) {
  kf_status status = queue_submit(queue, cause);
  if (status && !queue->lost)
    queue->lost = kf_fail_driver(kf_status_code(status), kf_status_driver_code(status), "submitted by %s: %s",
                                 cause, kf_status_message(status));
  return status;
}
