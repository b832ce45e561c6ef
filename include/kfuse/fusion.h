/* Regions: launches that a queue records, and then runs fused.
 *
 * Whatever observes recorded work submits it first, fused as far as it goes, and recording then goes on. */
#ifndef KFUSE_FUSION_H
#define KFUSE_FUSION_H

#include <kfuse/queue.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
  /* Fail with KF_NOT_FUSED and the reason unless the region becomes one kernel. Nothing has run then and the
   * queue is still recording, so complete or cancel again. */
  KF_FUSION_REQUIRE = 1,
  /* The caller's word on accesses that analysis cannot describe, such as indirect indices: launches of one
   * shape meet only within a block, or only within a thread. A false word gives wrong results. */
  KF_FUSION_VOUCH_BLOCK = 2,
  KF_FUSION_VOUCH_THREAD = 4,
  KF_FUSION_NONE = 8, /* keep the launches as they were recorded */
  /* Wait for the best plan, as kf_fusion_finish does. Otherwise a region that is slow to compile first gets a
   * provisional plan, which a better one replaces if the region recurs. */
  KF_FUSION_BEST = 16
};

bool kf_queue_supports_fusion(const kf_queue *queue);
/* Whether the queue is between a start and its complete, cancel or finish. */
bool kf_queue_in_fusion_mode(kf_queue *queue);

KF_MUST_USE kf_status kf_fusion_start(kf_queue *queue);
/* Submits the region and leaves fusion mode. Outside it, this and cancel submit whatever is recorded. */
KF_MUST_USE kf_status kf_fusion_complete(kf_queue *queue, unsigned flags);
/* Submits the region unfused and leaves fusion mode. */
KF_MUST_USE kf_status kf_fusion_cancel(kf_queue *queue);
/* Leaves fusion mode without running what is still recorded. */
KF_MUST_USE kf_status kf_fusion_abandon(kf_queue *queue);

/* Nobody needs these bytes from this point of the queue on: they are unspecified until written again. */
KF_MUST_USE kf_status kf_discard(kf_queue *queue, const void *pointer, size_t size);
/* Discards these bytes at every kf_fusion_complete and kf_fusion_finish of the queue, and at no other
 * submission. Freeing or unregistering the memory removes the mark. */
KF_MUST_USE kf_status kf_scratch_mark(kf_queue *queue, const void *pointer, size_t size);
/* Removes every mark that overlaps these bytes. */
KF_MUST_USE kf_status kf_scratch_unmark(kf_queue *queue, const void *pointer, size_t size);

#ifdef __cplusplus
}
#endif
#endif
