/* A region that is finished once and replayed many times. One thread at a time may use a sequence. */
#ifndef KFUSE_SEQUENCE_H
#define KFUSE_SEQUENCE_H

#include <kfuse/launch.h>
#include <kfuse/report.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct kf_sequence kf_sequence;

/* As kf_fusion_complete, but keeps the region instead of running it. Memory that the region freed lives until
 * the sequence is destroyed. Fails, and goes on recording, if part of the region was already submitted. */
KF_MUST_USE kf_status kf_fusion_finish(kf_queue *queue, unsigned flags, kf_sequence **sequence);
/* Waits for the device first. */
KF_MUST_USE kf_status kf_sequence_destroy(kf_sequence *sequence);

/* Runs the sequence as one launch or one CUDA Graph, after what the queue has recorded. Any queue of its
 * device will do, but two replays must not overlap. */
KF_MUST_USE kf_status kf_sequence_replay(kf_sequence *sequence, kf_queue *queue);

/* These change later replays. The next one checks the proof again, and plans anew if it no longer holds. */
KF_MUST_USE kf_status kf_sequence_set_argument(kf_sequence *sequence, uint32_t launch, uint32_t parameter,
                                               kf_argument argument);
/* Moves every pointer argument and discard within `size` bytes of from[i] to the same offset from to[i], for
 * all i at once, so that two arrays can be swapped. A 64-bit integer that holds such an address moves too.
 * A pointer just outside its array, such as an end pointer or a one-based one, moves with that array. */
KF_MUST_USE kf_status kf_sequence_rebind(kf_sequence *sequence, size_t count, void *const *from,
                                         void *const *to, const size_t *sizes);

KF_MUST_USE kf_status kf_sequence_report(kf_sequence *sequence, kf_report **report);
/* The CUgraph that a replay runs, to clone or to embed as a child. It and its copies are valid until the
 * sequence is changed or destroyed. KF_UNSUPPORTED on the host device. */
KF_MUST_USE kf_status kf_sequence_graph(kf_sequence *sequence, void **graph);

#ifdef __cplusplus
}
#endif
#endif
