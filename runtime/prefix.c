/* Submitting the start of a recording. The rest is recorded anew, and keeps the events and frees that wait
 * for the region's end. */
#include "queue.h"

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
  size_t unsent = queue->recording.launches.count - queue->sent;
  int end = queue->sent + (int)count;
  recording rest = {0};
  if (count >= unsent ||
      !succeeded(recording_append(&rest, &queue->recording, end, queue->recording.launches.count))) {
    recording_free(&rest);
    return queue_submit(queue, __func__);
  }
  truncate_to(&queue->recording, end);
  size_t events = queue->events.count, freed = queue->freed.count;
  queue->events.count = queue->freed.count = 0;
  kf_status status = queue_submit(queue, __func__);
  queue->events.count = events, queue->freed.count = freed;
  recording_free(&queue->recording);
  queue->recording = rest;
  return status;
}
