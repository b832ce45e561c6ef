/* A program's plan in the public form, with kernels and buffers named. */
#include "module.h"
#include "program.h"
#include "report_text.h"

#include <stdio.h>

typedef struct owned_report {
  kf_report report;
  LIST(void *) parts;
  bool incomplete; /* memory ran out */
} owned_report;

static void *own(owned_report *owner, void *part) {
  if (part && TRY_PUSH(owner->parts, part)) return part;
  free(part);
  owner->incomplete = true;
  return NULL;
}

static void *own_array(owned_report *owner, size_t count, size_t size) {
  return own(owner, calloc(count + 1, size));
}
static const char *own_text(owned_report *owner, const char *text) {
  return text ? own(owner, strdup(text)) : NULL;
}

void kf_report_free(kf_report *report) {
  owned_report *owner = (owned_report *)report;
  if (!owner) return;
  EACH (part, owner->parts) free(*part);
  free(owner->parts.at);
  free(owner);
}

/* A C++ name without its return type and parameter list. */
static char *short_name(const char *name) {
  if (strncmp(name, "void ", 5) == 0) name += 5;
  size_t length = strlen(name), end = length;
  for (int depth = 0; end && (depth || (end == length && name[end - 1] == ')'));) {
    end--;
    depth += (name[end] == ')') - (name[end] == '(');
  }
  return strndup(name, end ? end : length);
}

static void add_kernels(owned_report *owner, const recording *record) {
  const char **kernels = own_array(owner, record->calls.count, sizeof *kernels);
  for (int i = 0; kernels && i < record->calls.count; i++)
    kernels[i] = own(owner, short_name(record->calls.at[i].kernel->layout.name));
  owner->report.kernels = kernels;
  owner->report.launch_count = (uint32_t)record->calls.count;
}

static void add_groups(owned_report *owner, const program *runnable) {
  const kfjit_plan *plan = program_plan(runnable);
  kf_group *groups = own_array(owner, runnable->launch_count, sizeof *groups);
  for (uint32_t i = 0; groups && i < runnable->launch_count; i++) {
    const kfjit_step *step = plan ? &plan->steps[i] : &(kfjit_step){.launch_count = 1, .launches = &i};
    uint32_t *launches = own_array(owner, step->launch_count, sizeof *launches);
    if (launches && step->launch_count)
      memcpy(launches, step->launches, step->launch_count * sizeof *launches);
    groups[i] =
        (kf_group){.schedule = "as recorded", .launch_count = step->launch_count, .launches = launches};
    if (!step->fused) continue;
    groups[i].schedule = own_text(owner, step->schedule);
    groups[i].fused = true;
    groups[i].blocks = step->blocks;
    groups[i].threads = step->threads;
    groups[i].shared = step->shared;
    groups[i].registers = runnable->plan->codes[i]->resources.registers;
    groups[i].local_bytes = runnable->plan->codes[i]->resources.local_bytes;
  }
  owner->report.groups = groups;
  owner->report.group_count = (uint32_t)runnable->launch_count;
}

/* Names a buffer after the argument or variable that is values[value]. */
static char *name_value(const kf_report *report, const recording *record, uint32_t value) {
  size_t launch = record->launches.count - 1;
  while (record->launches.at[launch].first_value > value) launch--;
  const kfjit_kernel *kernel = record->launches.at[launch].kernel;
  const kfjit_field *field = &kernel->fields[value - record->launches.at[launch].first_value];
  if (field->kind == KFJIT_VARIABLE) return strdup(field->variable);
  uint32_t parameter = kernel->parameter_count - 1;
  while (kernel->parameters[parameter].offset > field->offset) parameter--;
  char *name;
  return asprintf(&name, "argument %u of %s #%zu", parameter, report->kernels[launch], launch) < 0 ? NULL
                                                                                                   : name;
}

static int by_first_use(const void *left, const void *right, void *plan) {
  const kfjit_buffer *buffers = ((const kfjit_plan *)plan)->buffers;
  uint32_t a = buffers[*(const uint32_t *)left].value, b = buffers[*(const uint32_t *)right].value;
  return (a > b) - (a < b);
}

/* The plan's order follows addresses, which differ from run to run. Gives each buffer's place in the report.
 */
static uint32_t *rank_buffers(owned_report *owner, const kfjit_plan *plan) {
  uint32_t count = plan->buffer_count, *ranks = own_array(owner, 2 * (size_t)count, sizeof *ranks);
  if (!ranks) return NULL;
  uint32_t *order = ranks + count;
  for (uint32_t i = 0; i < count; i++) order[i] = i;
  qsort_r(order, count, sizeof *order, by_first_use, (void *)plan);
  for (uint32_t i = 0; i < count; i++) ranks[order[i]] = i;
  return ranks;
}

static void add_buffers(owned_report *owner, kf_device *device, const recording *record,
                        const kfjit_plan *plan, const uint32_t *ranks) {
  static const kf_place places[] = {[KFJIT_IN_MEMORY] = KF_IN_MEMORY,
                                    [KFJIT_IN_SHARED] = KF_IN_SHARED,
                                    [KFJIT_IN_REGISTERS] = KF_IN_REGISTERS};
  kf_buffer *buffers = own_array(owner, plan->buffer_count, sizeof *buffers);
  kf_extent *extents = own_array(owner, plan->buffer_count, sizeof *extents);
  for (uint32_t i = 0; buffers && extents && i < plan->buffer_count; i++) {
    const kfjit_buffer *buffer = &plan->buffers[i];
    uint64_t address = record->values.at[buffer->value];
    char *name = allocations_copy_name(device, address);
    extents[ranks[i]] = (kf_extent){.start = (const void *)(uintptr_t)(address + buffer->low),
                                    .size = buffer->high - buffer->low};
    buffers[ranks[i]] =
        (kf_buffer){.name = own(owner, name ? name : name_value(&owner->report, record, buffer->value)),
                    .pointer = (const void *)(uintptr_t)address,
                    .place = places[buffer->place],
                    .written = buffer->written,
                    .internalized = buffer->written && !buffer->stored,
                    .saving = buffer->saving};
  }
  owner->report.buffers = buffers;
  owner->report.extents = extents;
  owner->report.buffer_count = plan->buffer_count;
}

static void add_refusals(owned_report *owner, const kfjit_plan *plan, const uint32_t *ranks) {
  kf_refusal *refusals = own_array(owner, plan->refusal_count, sizeof *refusals);
  for (uint32_t i = 0; !owner->incomplete && i < plan->refusal_count; i++) {
    const kfjit_refusal *refusal = &plan->refusals[i];
    refusals[i] = (kf_refusal){refusal->first, refusal->second,
                               refusal->buffer < 0 ? NULL : &owner->report.buffers[ranks[refusal->buffer]],
                               own_text(owner, refusal->reason)};
  }
  owner->report.refusals = refusals;
  owner->report.refusal_count = plan->refusal_count;
}

kf_status program_report(kf_device *device, const program *runnable, const char *ended_by,
                         kf_report **report) {
  owned_report *owner = calloc(1, sizeof *owner);
  if (!owner) return kf_out_of_memory();
  owner->report.ended_by = ended_by;
  owner->report.unfused_because = own_text(owner, program_unfused_because(runnable));
  add_kernels(owner, &runnable->recording);
  add_groups(owner, runnable);
  const kfjit_plan *plan = program_plan(runnable);
  const uint32_t *ranks = plan && !owner->incomplete ? rank_buffers(owner, plan) : NULL;
  if (ranks) {
    add_buffers(owner, device, &runnable->recording, plan, ranks);
    add_refusals(owner, plan, ranks);
    owner->report.workspace_bytes = plan->workspace_bytes;
    owner->report.provisional = plan->provisional;
  }
  if (!owner->incomplete) owner->report.text = own(owner, report_text(&owner->report));
  if (owner->incomplete) {
    kf_report_free(&owner->report);
    return kf_out_of_memory();
  }
  *report = &owner->report;
  return KF_OK;
}
