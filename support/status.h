/* Making errors. The runtime, the JIT and each plugin link their own copy, and free each other's. */
#ifndef KFUSE_SUPPORT_STATUS_H
#define KFUSE_SUPPORT_STATUS_H

#include <kfuse/status.h>

#define KF_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
#define KF_ERROR_RESULT KF_MUST_USE __attribute__((returns_nonnull))
#define KF_COUNT(array) (sizeof(array) / sizeof *(array))

/* Returns early from a function that has nothing to clean up. */
#define KF_TRY(call)                                                                                         \
  do {                                                                                                       \
    kf_status tried_ = (call);                                                                               \
    if (tried_) return tried_;                                                                               \
  } while (0)

KF_ERROR_RESULT KF_PRINTF(2) kf_status kf_fail(kf_code code, const char *format, ...);
KF_ERROR_RESULT KF_PRINTF(3) kf_status kf_fail_driver(kf_code code, int driver_code, const char *format, ...);
/* Needs no memory itself. */
KF_ERROR_RESULT kf_status kf_out_of_memory(void);
/* Takes `status` and returns it as "context: message". KF_OK passes through. */
KF_MUST_USE KF_PRINTF(2) kf_status kf_annotate(kf_status status, const char *format, ...);

/* For work that goes on after an error: keeps the first status and frees later ones. */
static inline void kf_keep_first(kf_status *first, kf_status next) {
  if (*first)
    kf_status_free(next);
  else
    *first = next;
}

#endif
