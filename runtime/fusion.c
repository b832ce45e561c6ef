/* Explicit regions, and giving memory up. */
#include "queue.h"

bool kf_queue_supports_fusion(const kf_queue *queue) { return queue && queue->flags; }

bool kf_queue_in_fusion_mode(kf_queue *queue) {
  if (!queue) return false;
  LOCKED(&queue->lock);
  return queue->in_fusion_mode;
}

static kf_status require_support(const kf_queue *queue) {
  if (queue->flags) return KF_OK;
  return kf_fail(KF_INVALID_STATE, "the queue was created without KF_QUEUE_ENABLE_FUSION");
}

kf_status kf_fusion_start(kf_queue *queue) {
  REQUIRE(queue);
  KF_TRY(require_support(queue));
  LOCKED(&queue->lock);
  if (queue->in_fusion_mode) return kf_fail(KF_INVALID_STATE, "the queue is already in fusion mode");
  KF_TRY(queue_submit(queue, __func__));
  queue->in_fusion_mode = true;
  queue->split_by = NULL;
  return KF_OK;
}

kf_status queue_close_region(kf_queue *queue, unsigned flags) {
  KF_TRY(require_support(queue));
  if (flags & ~(unsigned)(KF_FUSION_REQUIRE | KF_FUSION_VOUCH_BLOCK | KF_FUSION_VOUCH_THREAD |
                          KF_FUSION_NONE | KF_FUSION_BEST))
    return kf_fail(KF_INVALID_ARGUMENT, "%#x has unknown fusion flags", flags);
  if (!queue->recording.launches.count) return KF_OK;
  /* A discard that finds no memory costs only speed. */
  EACH (mark, queue->scratch) kf_status_free(recording_discard(&queue->recording, mark->address, mark->size));
  return KF_OK;
}

kf_status require_one_kernel(const runner *ran) {
  const kfjit_plan *plan = ran->legs.count == 1 ? leg_plan(ran->legs.at) : NULL;
  uint32_t kernels = 0;
  for (uint32_t i = 0; plan && i < plan->step_count; i++) kernels += plan->steps[i].launch_count > 0;
  if (kernels == 1 || (ran->legs.count == 1 && leg_recording(ran->legs.at)->launches.count <= 1))
    return KF_OK;
  kf_report *report;
  KF_TRY(runner_report(ran, ran->legs.at, ran->legs.count, "KF_FUSION_REQUIRE", &report));
  kf_status status = kf_fail(KF_NOT_FUSED, "fusion was required, but %s", report->text);
  kf_report_free(report);
  return status;
}

static kf_status require_fusion(kf_queue *queue, request wanted) {
  if (queue->in_fusion_mode && queue->split_by)
    return kf_fail(KF_NOT_FUSED, "fusion was required, but %s has already submitted part of the region",
                   queue->split_by);
  if (!queue->recording.launches.count) return KF_OK;
  if (queue_is_captured(queue))
    return kf_fail(KF_NOT_FUSED, "fusion was required, but the stream is being captured");
  queue->ended_by = NULL;
  KF_TRY(runner_run(&queue->runner, &queue->recording,
                    &(submission){.request = wanted, .is_dry = true, .sent = queue->sent}));
  queue->ended_by = "KF_FUSION_REQUIRE";
  return require_one_kernel(&queue->runner);
}

kf_status kf_fusion_complete(kf_queue *queue, unsigned flags) {
  REQUIRE(queue);
  LOCKED(&queue->lock);
  size_t own_discards = queue->recording.discards.count;
  KF_TRY(queue_close_region(queue, flags));
  request wanted = queue_request(queue, flags);
  kf_status status = flags & KF_FUSION_REQUIRE ? require_fusion(queue, wanted) : KF_OK;
  if (status) {
    queue->recording.discards.count = own_discards; /* Later launches may still need the scratch. */
    return status;
  }
  queue->in_fusion_mode = false;
  return queue_run_region(queue, wanted, __func__);
}

kf_status kf_fusion_cancel(kf_queue *queue) {
  REQUIRE(queue);
  KF_TRY(require_support(queue));
  LOCKED(&queue->lock);
  queue->in_fusion_mode = false;
  return queue_run_region(queue, queue_request(queue, KF_FUSION_NONE), __func__);
}

kf_status kf_fusion_abandon(kf_queue *queue) {
  REQUIRE(queue);
  LOCKED(&queue->lock);
  if (!queue->in_fusion_mode) return kf_fail(KF_INVALID_STATE, "the queue is not in fusion mode");
  queue->in_fusion_mode = false;
  queue->runner.loop.length = 0;
  return queue_end_region(queue);
}

static kf_status check_range(const void *pointer, size_t size) {
  if (size <= UINTPTR_MAX - (uintptr_t)pointer && (pointer || !size)) return KF_OK;
  return kf_fail(KF_INVALID_ARGUMENT, "%zu bytes at %p are not a range of memory", size, pointer);
}

kf_status kf_discard(kf_queue *queue, const void *pointer, size_t size) {
  REQUIRE(queue);
  KF_TRY(check_range(pointer, size));
  LOCKED(&queue->lock);
  if (!size || !queue->recording.launches.count) return KF_OK;
  return recording_discard(&queue->recording, (uintptr_t)pointer, size);
}

kf_status kf_scratch_mark(kf_queue *queue, const void *pointer, size_t size) {
  REQUIRE(queue);
  KF_TRY(check_range(pointer, size));
  if (!size) return KF_OK;
  LOCKED(&queue->lock);
  byte_range added = {(uintptr_t)pointer, size};
  EACH (mark, queue->scratch)
    if (mark->address == added.address && mark->size == size) return KF_OK;
  queue->has_scratch = true;
  return TRY_PUSH(queue->scratch, added) ? KF_OK : kf_out_of_memory();
}

kf_status kf_scratch_unmark(kf_queue *queue, const void *pointer, size_t size) {
  REQUIRE(queue);
  LOCKED(&queue->lock);
  REMOVE_IF(mark, queue->scratch, ranges_overlap(mark->address, mark->size, (uintptr_t)pointer, size));
  queue->has_scratch = queue->scratch.count;
  return KF_OK;
}
