/* What became of a region. Launches are numbered from 0 in the order recorded, without empty ones. */
#ifndef KFUSE_REPORT_H
#define KFUSE_REPORT_H

#include <kfuse/queue.h>

#ifdef __cplusplus
extern "C" {
#endif

/* One launch that the device got. */
typedef struct kf_group {
  const char *schedule; /* in words */
  bool fused;
  uint32_t launch_count; /* 0 for a copy out of the workspace */
  const uint32_t *launches;
  uint32_t blocks, threads, shared; /* of a fused group */
  uint32_t registers, local_bytes;  /* per thread of a fused group; 0 if unknown */
} kf_group;

typedef enum kf_place { KF_IN_MEMORY, KF_IN_SHARED, KF_IN_REGISTERS } kf_place;

/* Bytes that the launches reach through overlapping pointers. */
typedef struct kf_buffer {
  const char *name;    /* from kf_memory_set_name, or else the argument that points to it */
  const void *pointer; /* that argument's value */
  kf_place place;      /* the best place from which a launch reads what another wrote */
  bool written;        /* by the recorded launches */
  bool internalized;   /* written, and yet no store to it remains */
  uint64_t saving;     /* the bytes of traffic that giving it up would save */
} kf_buffer;

typedef struct kf_extent {
  const void *start;
  size_t size;
} kf_extent;

/* Why launch `second` did not join launch `first`. They are equal if it fuses with nothing. */
typedef struct kf_refusal {
  uint32_t first, second;
  const kf_buffer *buffer; /* at fault; may be NULL */
  const char *reason;
} kf_refusal;

typedef struct kf_report {
  const char *text;            /* all of the below, for people */
  const char *ended_by;        /* the call that submitted the region, such as "kf_queue_wait" */
  const char *unfused_because; /* why there is no plan at all, or NULL */
  uint32_t launch_count, group_count, buffer_count, refusal_count;
  const char *const *kernels; /* the name of each launch's kernel */
  const kf_group *groups;
  const kf_buffer *buffers;
  const kf_refusal *refusals;
  uint64_t workspace_bytes; /* extra device memory that the plan uses */
  bool provisional;         /* a better plan is made in the background if the region recurs */
  const kf_extent
      *extents;  /* of each buffer: the bytes that may be reached, which its pointer may lie outside */
  bool on_trial; /* its runs are being timed, so the next may take another way */
  /* As measured on its own runs, the way that it took and the recorded launches; 0 if not known. */
  double seconds, unfused_seconds;
} kf_report;

/* Describes the region that the queue submitted last, or fails with KF_NOT_FOUND. The report is a copy. */
KF_MUST_USE kf_status kf_queue_report(kf_queue *queue, kf_report **report);
void kf_report_free(kf_report *report);

#ifdef __cplusplus
}
#endif
#endif
