/* Launches and discards in the order queued. Recording copies parameter blocks and no more: the JIT's view
 * of them is made only when a region differs from the last of its shape. */
#ifndef KFUSE_RUNTIME_RECORDING_H
#define KFUSE_RUNTIME_RECORDING_H

#include "cache/key.h"
#include "fusion.h"
#include "support/util.h"
#include <kfuse/plugin.h>

typedef struct recorded_call {
  kf_kernel *kernel;
  size_t offset; /* of its parameter block */
} recorded_call;

typedef struct recording {
  LIST(kfjit_launch) launches;
  LIST(recorded_call) calls; /* one for each launch */
  LIST(unsigned char) parameters;
  LIST(kfjit_discard) discards;
  LIST(uint64_t) values; /* has room for all, and holds them after recording_read_values */
} recording;

/* Makes room for a launch, and gives its zeroed parameter block; NULL if out of memory. */
unsigned char *recording_reserve(recording *record, const kf_kernel *kernel);
/* Adds the launch whose block was reserved last. */
void recording_commit(recording *record, kf_kernel *kernel, const kf_range *range);
KF_MUST_USE kf_status recording_discard(recording *record, uint64_t address, uint64_t size);
/* Adds the launches of `from` from `first` up to `end`, and the discards that follow each. */
KF_MUST_USE kf_status recording_append(recording *record, const recording *from, int first, int end);
void recording_drop_first(recording *record, int count);
/* Keeps the storage. */
void recording_clear(recording *record);
void recording_free(recording *record);

/* A copy that outlives the queue's region, and so keeps its modules loaded until recording_release. */
KF_MUST_USE kf_status recording_keep(recording *copy, const recording *record);
void recording_release(recording *copy);
/* Lets go of only the modules. What is left still serves the compiler, until recording_free. */
void recording_release_modules(recording *copy);

void recording_read_values(recording *record);
/* Needs no reading first. */
uint64_t recording_value(const recording *record, int launch, uint32_t field);
/* The reverse of reading, for pointers. */
void recording_write_values(recording *record);
/* Needs the values. */
kfjit_region recording_region(const recording *record, kf_device *device, kfjit_vouch vouch);
/* Launch `index` as the device runs it unfused. */
kfp_launch recording_launch(const recording *record, size_t index);

static inline double launch_threads(const kfjit_launch *launch) {
  const uint32_t *grid = launch->grid, *block = launch->block;
  return (double)grid[0] * grid[1] * grid[2] * block[0] * block[1] * block[2];
}
/* A hash of its kernel and shape, which is the same in every process. */
uint64_t launch_signature(const kfjit_launch *launch);

#endif
