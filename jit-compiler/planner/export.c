/* The plan as the runtime sees it, in one block of memory. */
#include "planner/export.h"

#include "check/check.h"
#include "packing.h"
#include "plan/geometry.h"
#include "planner/conditions.h"

typedef struct packed_plan {
  kfjit_plan kept;
  size_t conditions_size;
} packed_plan;

static void walk_plan(void *root, pointer_mover *move, void *context) {
  kfjit_plan *kept = root;
  kfjit_step *steps = MOVE(kept->steps, kept->step_count * sizeof *steps);
  kfjit_refusal *refusals = MOVE(kept->refusals, kept->refusal_count * sizeof *refusals);
  MOVE(kept->buffers, kept->buffer_count * sizeof *kept->buffers);
  MOVE(kept->conditions, ((packed_plan *)root)->conditions_size);
  for (uint32_t i = 0; i < kept->step_count; i++) {
    MOVE(steps[i].words, steps[i].word_count * sizeof(kfjit_word));
    MOVE(steps[i].launches, steps[i].launch_count * sizeof(uint32_t));
    MOVE(steps[i].schedule, TEXT);
  }
  for (uint32_t i = 0; i < kept->refusal_count; i++) MOVE(refusals[i].reason, TEXT);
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
  size_t conditions_size = 0;
  kfjit_plan kept = {.step_count = whole->kernels.count,
                     .steps = steps,
                     .buffer_count = whole->region->buffers.count,
                     .buffers = describe_buffers(whole),
                     .refusal_count = refusal_count,
                     .refusals = refusals,
                     .workspace_bytes = whole->workspace,
                     .conditions = (void *)conditions_of_region(whole->region, &conditions_size)};
  return block_pack(&(packed_plan){.kept = kept, .conditions_size = conditions_size}, sizeof(packed_plan),
                    walk_plan);
}

void kfjit_plan_destroy(kfjit_plan *kept) { block_free(kept); }

kf_status kfjit_plan_save(const kfjit_plan *kept, kfjit_code *saved) {
  return block_save(kept, walk_plan, saved);
}

kf_status kfjit_plan_restore(const void *bytes, size_t size, kfjit_plan **kept) {
  return block_restore(bytes, size, walk_plan, (void **)kept);
}
