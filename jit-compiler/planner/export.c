/* A plan is one block of memory whose pointers all lead into it, so saving it is a copy with offsets in their
 * place. */
#include "planner/export.h"

#include "check/check.h"
#include "plan/geometry.h"
#include "planner/conditions.h"
#include <stdlib.h>

typedef struct packed_plan {
  kfjit_plan kept;
  size_t size;
} packed_plan;

/* Changes one of a plan's pointers, and returns where its data can be read. */
typedef void *mover(void *context, void **pointer, size_t size);
#define TEXT SIZE_MAX
#define MOVE(pointer, size) move(context, (void **)&(pointer), size)

static void move_pointers(kfjit_plan *kept, size_t conditions_size, mover *move, void *context) {
  kfjit_step *steps = MOVE(kept->steps, kept->step_count * sizeof *steps);
  kfjit_refusal *refusals = MOVE(kept->refusals, kept->refusal_count * sizeof *refusals);
  MOVE(kept->buffers, kept->buffer_count * sizeof *kept->buffers);
  MOVE(kept->conditions, conditions_size);
  for (uint32_t i = 0; i < kept->step_count; i++) {
    MOVE(steps[i].words, steps[i].word_count * sizeof(kfjit_word));
    MOVE(steps[i].launches, steps[i].launch_count * sizeof(uint32_t));
    MOVE(steps[i].schedule, TEXT);
  }
  for (uint32_t i = 0; i < kept->refusal_count; i++) MOVE(refusals[i].reason, TEXT);
}

static size_t size_at(const void *data, size_t size) { return size == TEXT ? strlen(data) + 1 : size; }

static void *measure(void *total, void **pointer, size_t size) {
  *(size_t *)total += roundup(size_at(*pointer, size), sizeof(uint64_t));
  return *pointer;
}

static void *append(void *context, void **pointer, size_t size) {
  packed_plan *packed = context;
  char *copy = (char *)packed + packed->size;
  if (size) memcpy(copy, *pointer, size_at(*pointer, size));
  measure(&packed->size, pointer, size);
  return *pointer = copy;
}

typedef struct relocation {
  uintptr_t from, to;
  char *copy;
} relocation;

static void *relocate(void *context, void **pointer, size_t size) {
  const relocation *it = context;
  uintptr_t offset = (uintptr_t)*pointer - it->from;
  (void)size;
  *pointer = (void *)(it->to + offset);
  return it->copy + offset;
}

kfjit_plan *export_plan(const plan *whole, kfjit_step *steps, kfjit_refusal *refusals, int refusal_count) {
  const bool *is_entry = find_entries(whole);
  EACH (k, whole->kernels) {
    kfjit_step *step = &steps[k - whole->kernels.at];
    int_list launches = launches_of_kernel(k);
    step->launches = (uint32_t *)launches.at, step->launch_count = launches.count;
    step->fused = k->parts.count, step->starts_early = k->early, step->schedule = describe_kernel(k);
    step->is_entry = is_entry[k - whole->kernels.at];
    step->blocks = kernel_blocks(k), step->threads = kernel_threads(k);
  }
  size_t conditions_size = 0, size = sizeof(packed_plan);
  kfjit_plan kept = {.step_count = whole->kernels.count,
                     .steps = steps,
                     .buffer_count = whole->region->buffers.count,
                     .buffers = describe_buffers(whole),
                     .refusal_count = refusal_count,
                     .refusals = refusals,
                     .workspace_bytes = whole->workspace,
                     .conditions = (void *)conditions_of_region(whole->region, &conditions_size)};
  move_pointers(&kept, conditions_size, measure, &size);
  packed_plan *packed = calloc(1, size);
  if (!packed) require(kf_out_of_memory());
  *packed = (packed_plan){kept, sizeof *packed};
  move_pointers(&packed->kept, conditions_size, append, packed);
  return &packed->kept;
}

void kfjit_plan_destroy(kfjit_plan *kept) { free(kept); }

kf_status kfjit_plan_save(const kfjit_plan *kept, kfjit_code *saved) {
  saved->size = ((const packed_plan *)kept)->size;
  saved->bytes = malloc(saved->size);
  if (!saved->bytes) return kf_out_of_memory();
  move_pointers(memcpy(saved->bytes, kept, saved->size), 0, relocate,
                &(relocation){(uintptr_t)kept, 0, saved->bytes});
  return KF_OK;
}

kf_status kfjit_plan_restore(const void *bytes, size_t size, kfjit_plan **kept) {
  packed_plan header = {0};
  if (size >= sizeof header) memcpy(&header, bytes, sizeof header);
  if (header.size != size || !size) return kf_fail(KF_INVALID_ARGUMENT, "not a saved plan");
  *kept = malloc(size);
  if (!*kept) return kf_out_of_memory();
  move_pointers(memcpy(*kept, bytes, size), 0, relocate, &(relocation){0, (uintptr_t)*kept, (char *)*kept});
  return KF_OK;
}
