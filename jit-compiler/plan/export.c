/* A plan is one block of memory whose pointers all lead into it, so saving it is a copy with offsets in their
 * place. */
#include "plan/export.h"

#include "plan/conditions.h"
#include "plan/cost.h"
#include <stdlib.h>

typedef struct packed_plan {
  kfjit_plan plan;
  size_t size;
} packed_plan;

static void note_outcome(kfjit_buffer *to, outcome it, double bytes) {
  to->written = true;
  to->stored |= it.stored;
  to->place = MAX(to->place, it.place);
  if (it.stored && it.place != KFJIT_IN_MEMORY) to->saving = (uint64_t)bytes;
}

static bool is_read(const region *r, int_list launches, int b) {
  EACH (l, launches)
    if (traffic_of(&r->launches.at[*l], b, false) > 0) return true;
  return false;
}

static kfjit_buffer *describe_buffers(const region *r, const draft *d) {
  kfjit_buffer *buffers = NEW(kfjit_buffer, r->buffers.count);
  EACH (b, r->buffers)
    buffers[b - r->buffers.at] =
        (kfjit_buffer){.value = b->value, .low = b->extent.low, .high = b->extent.high};
  bool blind_store = false;
  EACH (l, r->launches) blind_store |= l->writes_anywhere;
  EACH (it, d->bundles) {
    EACH (one, it->parts)
      EACH (result, (*one)->outcomes) {
        /* A buffer that no launch of the part reads passes through registers, but is not served from there.
         */
        outcome seen = *result;
        if (!is_read(r, (*one)->launches, seen.buffer)) seen.place = KFJIT_IN_MEMORY;
        note_outcome(&buffers[seen.buffer], seen, (double)interval_size(r->buffers.at[seen.buffer].extent));
      }
    if (!it->parts.count)
      EACH (use, r->launches.at[it->launches.at[0]].uses)
        if (interval_size(use->written))
          note_outcome(&buffers[use->buffer], (outcome){use->buffer, KFJIT_IN_MEMORY, true}, 0);
  }
  for (int b = 0; blind_store && b < r->buffers.count; b++) buffers[b].stored |= buffers[b].written;
  return buffers;
}

/* Changes one of a plan's pointers, and returns where its data can be read. */
typedef void *mover(void *context, void **pointer, size_t size);
#define TEXT SIZE_MAX
#define MOVE(pointer, size) move(context, (void **)&(pointer), size)

static void move_pointers(kfjit_plan *plan, size_t conditions_size, mover *move, void *context) {
  kfjit_step *steps = MOVE(plan->steps, plan->step_count * sizeof *steps);
  kfjit_refusal *refusals = MOVE(plan->refusals, plan->refusal_count * sizeof *refusals);
  MOVE(plan->buffers, plan->buffer_count * sizeof *plan->buffers);
  MOVE(plan->conditions, conditions_size);
  for (uint32_t i = 0; i < plan->step_count; i++) {
    MOVE(steps[i].words, steps[i].word_count * sizeof(kfjit_word));
    MOVE(steps[i].launches, steps[i].launch_count * sizeof(uint32_t));
    MOVE(steps[i].schedule, TEXT);
  }
  for (uint32_t i = 0; i < plan->refusal_count; i++) MOVE(refusals[i].reason, TEXT);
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

kfjit_plan *export_plan(const planner *p, const draft *d) {
  const region *r = p->region;
  int *step_of = NEW(int, r->launches.count);
  EACH (step, d->steps)
    for (uint32_t i = 0; i < step->launch_count; i++) step_of[step->launches[i]] = (int)(step - d->steps.at);
  LIST(kfjit_refusal) refusals = {0};
  EACH (it, p->refusals)
    if (it->first == it->second || step_of[it->first] != step_of[it->second]) PUSH(refusals, *it);
  size_t conditions_size = 0, size = sizeof(packed_plan);
  kfjit_plan plan = {d->steps.count,         r->buffers.count,
                     refusals.count,         d->steps.at,
                     describe_buffers(r, d), refusals.at,
                     d->workspace,           (void *)conditions_of_region(r, &conditions_size)};
  plan.provisional = p->left_for_later;
  plan.doubtful = is_doubtful(p, d->bundles);
  move_pointers(&plan, conditions_size, measure, &size);
  packed_plan *packed = calloc(1, size);
  if (!packed) require(kf_out_of_memory());
  *packed = (packed_plan){plan, sizeof *packed};
  move_pointers(&packed->plan, conditions_size, append, packed);
  return &packed->plan;
}

void kfjit_plan_destroy(kfjit_plan *plan) { free(plan); }

kf_status kfjit_plan_save(const kfjit_plan *plan, kfjit_code *saved) {
  saved->size = ((const packed_plan *)plan)->size;
  saved->bytes = malloc(saved->size);
  if (!saved->bytes) return kf_out_of_memory();
  move_pointers(memcpy(saved->bytes, plan, saved->size), 0, relocate,
                &(relocation){(uintptr_t)plan, 0, saved->bytes});
  return KF_OK;
}

kf_status kfjit_plan_restore(const void *bytes, size_t size, kfjit_plan **plan) {
  packed_plan header = {0};
  if (size >= sizeof header) memcpy(&header, bytes, sizeof header);
  if (header.size != size || !size) return kf_fail(KF_INVALID_ARGUMENT, "not a saved plan");
  *plan = malloc(size);
  if (!*plan) return kf_out_of_memory();
  move_pointers(memcpy(*plan, bytes, size), 0, relocate, &(relocation){0, (uintptr_t)*plan, (char *)*plan});
  return KF_OK;
}
