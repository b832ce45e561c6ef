/* What `kfuse compare` and the shim exchange. PROBE_VARIABLE names a folder with three files: one that every
 * process of the run maps, and two to which they append records. All survive a process that crashes. */
#ifndef KFUSE_SHIM_PROBE_FORMAT_H
#define KFUSE_SHIM_PROBE_FORMAT_H

#include <stdbool.h>
#include <stdint.h>

#define PROBE_VARIABLE "KFUSE_PROBE"
#define PROBE_BOARD_FILE "board"
#define PROBE_RECEIPTS_FILE "receipts"
#define PROBE_REMARKS_FILE "remarks"

typedef struct probe_orders {
  bool is_plain;           /* hold nothing back */
  bool checks;             /* write receipts, and count what is fused */
  bool profiles;           /* time each kernel */
  double compiler_seconds; /* wait for the compiler after each region, for this long in all */
} probe_orders;

/* Times are seconds on CLOCK_MONOTONIC, or 0. */
typedef struct probe_board {
  probe_orders orders;
  _Atomic uint32_t processes; /* that have used the driver */
  _Atomic uint64_t launches;  /* by the program */
  /* Of the launches, fills and copies that were held: all, those in fused kernels, and what they became. */
  _Atomic uint64_t held, fused, became;
  _Atomic double first_launch, last_copy, last_wait;
  _Atomic bool has_host_memory, has_skipped_looks, ran_out_of_patience;
} probe_board;

typedef enum probe_channel { PROBE_COPY, PROBE_HOST_MEMORY } probe_channel;

/* Where bytes come from, in terms that are the same in each run. */
typedef struct probe_source {
  uint32_t process;
  uint32_t channel;
  uint64_t allocation; /* counted from 1 within its channel; 0 for a variable, an array or mapped memory */
  uint64_t size;       /* of the copy or the allocation */
} probe_source;

typedef struct probe_receipt {
  probe_source source;
  uint64_t digest;
  uint64_t launches; /* before it, in its process */
} probe_receipt;

/* The time that a kernel took for one reason; or, with no kernel, a sentence for the user. */
typedef struct probe_remark {
  char kernel[512], text[512];
  bool is_fused;
  uint64_t runs;
  double seconds;
} probe_remark;

#endif
