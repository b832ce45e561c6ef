/* Submitting the start of a recording. The rest is recorded anew, and keeps the events and frees that wait
 * for the region's end. */
#include "module.h"
#include "queue.h"

/* Adds the launches of `from` after the first `count`, and the discards among them. */
static kf_status copy_rest(recording *rest, const recording *from, size_t count) {
  for (size_t i = count; i < (size_t)from->launches.count; i++) {
    kfp_launch launch = recording_launch(from, i);
    kf_kernel *kernel = from->calls.at[i].kernel;
    unsigned char *block = recording_reserve(rest, kernel);
    if (!block) return kf_out_of_memory();
    memcpy(block, launch.parameters, launch.parameter_bytes);
    recording_commit(rest, kernel, &launch.range);
    EACH (discard, from->discards)
      if (discard->position == i + 1) KF_TRY(recording_discard(rest, discard->address, discard->size));
  }
  return KF_OK;
}

static void truncate_to(recording *record, size_t count) {
  record->parameters.count = record->calls.at[count].offset;
  record->values.count = record->launches.at[count].first_value;
  record->launches.count = record->calls.count = count;
  REMOVE_IF(discard, record->discards, discard->position > count);
}

kf_status kf_queue_submit_first(kf_queue *queue, size_t count) {
  REQUIRE(queue);
  LOCKED(&queue->lock);
  if (!count) return KF_OK;
  recording rest = {0};
  if (count >= (size_t)queue->recording.launches.count ||
      !succeeded(copy_rest(&rest, &queue->recording, count))) {
    recording_free(&rest);
    return queue_submit(queue, __func__);
  }
  truncate_to(&queue->recording, count);
  size_t events = queue->events.count, freed = queue->freed.count;
  queue->events.count = queue->freed.count = 0;
  kf_status status = queue_submit(queue, __func__);
  queue->events.count = events, queue->freed.count = freed;
  recording_free(&queue->recording);
  queue->recording = rest;
  return status;
}
