/* An event that follows recorded launches is pending until their region is submitted. No call here holds two
 * queues' locks, and a stream only ever waits for work that the device already has, so queues that depend
 * on each other cannot deadlock. */
#include "queue.h"

/* Locks and returns the queue on which the event is pending, or returns NULL. */
static kf_queue *lock_pending_queue(kf_event *event) {
  if (!event->pending) return NULL;
  LOCKED(&event->device->queues_lock); /* keeps the queue from being destroyed */
  kf_queue *queue = event->pending;
  if (!queue) return NULL;
  pthread_mutex_lock(&queue->lock);
  if (event->pending == queue) return queue;
  pthread_mutex_unlock(&queue->lock);
  return NULL;
}

static kf_status submit_before(kf_event *event, const char *cause) {
  kf_queue *queue = lock_pending_queue(event);
  if (!queue) return KF_OK;
  kf_status status = queue_submit_for_other(queue, cause);
  pthread_mutex_unlock(&queue->lock);
  return status;
}

static void withdraw(kf_event *event) {
  kf_queue *queue = lock_pending_queue(event);
  if (!queue) return;
  REMOVE_IF(other, queue->events, *other == event);
  event->pending = NULL;
  pthread_mutex_unlock(&queue->lock);
}

static kf_status destroy_resource(resource *event) {
  kf_event_destroy((kf_event *)event);
  return KF_OK;
}

kf_status kf_event_create(kf_device *device, unsigned flags, kf_event **event) {
  REQUIRE(device);
  REQUIRE(event);
  *event = NULL;
  if (flags & ~(unsigned)KF_EVENT_TIMING)
    return kf_fail(KF_INVALID_ARGUMENT, "%#x has unknown event flags", flags);
  kf_event *created = calloc(1, sizeof *created);
  if (!created) return kf_out_of_memory();
  created->device = device;
  created->timing = flags;
  kf_status status = PLUGIN(device, event_create, created->timing, &created->native);
  if (status) {
    free(created);
    return status;
  }
  device_add_resource(device, &created->resource, destroy_resource);
  *event = created;
  return KF_OK;
}

void kf_event_destroy(kf_event *event) {
  if (!event) return;
  withdraw(event);
  device_remove_resource(event->device, &event->resource);
  PLUGIN(event->device, event_destroy, event->native);
  free(event);
}

static kf_status require_same_device(const kf_event *event, const kf_device *device) {
  if (event->device == device) return KF_OK;
  return kf_fail(KF_INVALID_ARGUMENT, "the event belongs to another device");
}

kf_status kf_event_record(kf_event *event, kf_queue *queue) {
  REQUIRE(event);
  REQUIRE(queue);
  KF_TRY(require_same_device(event, queue->device));
  if (event->pending != queue) KF_TRY(submit_before(event, __func__));
  LOCKED(&queue->lock);
  if (!event->timing && queue->recording.launches.count) {
    if (event->pending != queue && !TRY_PUSH(queue->events, event)) return kf_out_of_memory();
    event->pending = queue;
  } else {
    KF_TRY(queue_submit(queue, __func__));
    KF_TRY(PLUGIN(queue->device, event_record, event->native, queue->stream));
  }
  event->recorded = true;
  return KF_OK;
}

kf_status kf_event_wait(kf_event *event) {
  REQUIRE(event);
  KF_TRY(submit_before(event, __func__));
  return event->recorded ? PLUGIN(event->device, event_wait, event->native) : KF_OK;
}

kf_status kf_event_query(kf_event *event, bool *happened) {
  REQUIRE(event);
  REQUIRE(happened);
  *happened = !event->recorded;
  KF_TRY(submit_before(event, __func__));
  return *happened ? KF_OK : PLUGIN(event->device, event_query, event->native, happened);
}

kf_status kf_event_elapsed(kf_event *start, kf_event *end, double *seconds) {
  REQUIRE(start);
  REQUIRE(end);
  REQUIRE(seconds);
  KF_TRY(require_same_device(end, start->device));
  if (!start->timing || !end->timing)
    return kf_fail(KF_INVALID_ARGUMENT, "only events created with KF_EVENT_TIMING have a time");
  if (!start->recorded || !end->recorded)
    return kf_fail(KF_INVALID_STATE, "an event that was never recorded has no time");
  KF_TRY(kf_event_wait(start));
  KF_TRY(kf_event_wait(end));
  return PLUGIN(start->device, event_elapsed, start->native, end->native, seconds);
}

/* The wait goes ahead of what the queue has recorded, which only delays that, and keeps its region whole.
 * Events that were recorded earlier must not inherit it, though. */
kf_status kf_queue_after(kf_queue *queue, kf_event *const *events, size_t count) {
  REQUIRE(queue);
  if (count) REQUIRE(events);
  for (size_t i = 0; i < count; i++) {
    REQUIRE(events[i]);
    KF_TRY(require_same_device(events[i], queue->device));
  }
  for (size_t i = 0; i < count; i++) {
    if (!events[i]->recorded || events[i]->pending == queue) continue;
    KF_TRY(submit_before(events[i], __func__));
    LOCKED(&queue->lock);
    if (queue->events.count) KF_TRY(queue_submit(queue, __func__));
    KF_TRY(PLUGIN(queue->device, stream_after, queue->stream, events[i]->native));
  }
  return KF_OK;
}
