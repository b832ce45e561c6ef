#include "recording.h"

#include "module.h"

static size_t block_bytes(const kf_kernel *kernel) { return (kernel->layout.parameter_bytes + 15U) & ~15U; }

unsigned char *recording_reserve(recording *record, const kf_kernel *kernel) {
  size_t bytes = block_bytes(kernel), launches = record->launches.count + 1;
  if (!TRY_RESERVE(record->launches, launches) || !TRY_RESERVE(record->calls, launches) ||
      !TRY_RESERVE(record->parameters, record->parameters.count + bytes) ||
      !TRY_RESERVE(record->values, record->values.count + kernel->jit->field_count))
    return NULL;
  return memset(record->parameters.at + record->parameters.count, 0, bytes);
}

void recording_commit(recording *record, kf_kernel *kernel, const kf_range *range) {
  kfjit_launch *launch = &record->launches.at[record->launches.count++];
  *launch = (kfjit_launch){
      .kernel = kernel->jit, .shared = range->shared, .first_value = (uint32_t)record->values.count};
  memcpy(launch->grid, range->grid, sizeof launch->grid);
  memcpy(launch->block, range->block, sizeof launch->block);
  record->calls.at[record->calls.count++] = (recorded_call){kernel, record->parameters.count};
  record->parameters.count += block_bytes(kernel);
  record->values.count += kernel->jit->field_count;
}

kf_status recording_discard(recording *record, uint64_t address, uint64_t size) {
  if (!TRY_RESERVE(record->discards, record->discards.count + 1)) return kf_out_of_memory();
  /* Discards are compared as bytes, padding included. */
  kfjit_discard *discard = memset(&record->discards.at[record->discards.count++], 0, sizeof *discard);
  discard->address = address;
  discard->size = size;
  discard->position = (uint32_t)record->launches.count;
  return KF_OK;
}

void recording_clear(recording *record) {
  record->launches.count = record->calls.count = record->parameters.count = 0;
  record->discards.count = record->values.count = 0;
}

void recording_free(recording *record) {
  free(record->launches.at);
  free(record->calls.at);
  free(record->parameters.at);
  free(record->discards.at);
  free(record->values.at);
  *record = (recording){0};
}

kf_status recording_keep(recording *copy, const recording *record) {
  *copy = (recording){0};
  if (!TRY_ASSIGN(copy->launches, record->launches) || !TRY_ASSIGN(copy->calls, record->calls) ||
      !TRY_ASSIGN(copy->parameters, record->parameters) || !TRY_ASSIGN(copy->discards, record->discards) ||
      !TRY_ASSIGN(copy->values, record->values)) {
    recording_free(copy);
    return kf_out_of_memory();
  }
  EACH (call, copy->calls) call->kernel->module->references++;
  return KF_OK;
}

void recording_release(recording *copy) {
  EACH (call, copy->calls) module_release(call->kernel->module);
  recording_free(copy);
}

/* Little-endian, as every CUDA host is. Constant sizes keep the copies inline. */
static uint64_t read_bits(const unsigned char *at, uint32_t size) {
  uint64_t bits = 0;
  if (size == 8)
    memcpy(&bits, at, 8);
  else if (size == 4)
    memcpy(&bits, at, 4);
  else
    while (size--) bits = bits << 8 | at[size];
  return bits;
}

void recording_read_values(recording *record) {
  uint64_t *value = record->values.at;
  EACH (call, record->calls) {
    const kfjit_kernel *kernel = call->kernel->jit;
    const unsigned char *block = record->parameters.at + call->offset;
    for (uint32_t i = 0; i < kernel->field_count; i++) {
      const kfjit_field *field = &kernel->fields[i];
      *value++ = field->kind == KFJIT_VARIABLE ? call->kernel->variables[i]
                                               : read_bits(block + field->offset, field->size);
    }
  }
}

void recording_write_values(recording *record) {
  const uint64_t *value = record->values.at;
  EACH (call, record->calls) {
    const kfjit_kernel *kernel = call->kernel->jit;
    for (const kfjit_field *field = kernel->fields; field < kernel->fields + kernel->field_count;
         field++, value++)
      if (field->kind == KFJIT_POINTER)
        memcpy(record->parameters.at + call->offset + field->offset, value, field->size);
  }
}

kfjit_region recording_region(const recording *record, kf_device *device, kfjit_vouch vouch) {
  return (kfjit_region){.launches = record->launches.at,
                        .values = record->values.at,
                        .discards = record->discards.at,
                        .launch_count = (uint32_t)record->launches.count,
                        .value_count = (uint32_t)record->values.count,
                        .discard_count = (uint32_t)record->discards.count,
                        .vouch = vouch,
                        .find_allocation = allocations_find_extent,
                        .context = device};
}

kfp_launch recording_launch(const recording *record, size_t index) {
  const kfjit_launch *shape = &record->launches.at[index];
  const recorded_call *call = &record->calls.at[index];
  kfp_launch launch = {.function = call->kernel->function,
                       .range.shared = shape->shared,
                       .parameters = record->parameters.at + call->offset,
                       .parameter_bytes = call->kernel->layout.parameter_bytes};
  memcpy(launch.range.grid, shape->grid, sizeof shape->grid);
  memcpy(launch.range.block, shape->block, sizeof shape->block);
  return launch;
}
