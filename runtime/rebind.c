/* A pointer moves with the array that it belongs to, which need not be the one that it points into. An end
 * pointer is also the start of the next array, and a one-based pointer lies in the array before. So each
 * pointer first gets an anchor, an address that is surely in its own array: a byte that the kernel reaches
 * through it, where analysis knows one. */
#include "rebind.h"

#include "module.h"

typedef struct array {
  uint64_t start, size; /* 0 bytes if none is known */
} array;

static bool has_field_in(const kf_layout *layout, uint32_t offset, uint32_t size) {
  for (const kf_slot *field = layout->fields; field < layout->fields + layout->field_count; field++)
    if (ranges_overlap(field->offset, field->size, offset, size)) return true;
  return false;
}

/* Steps `cursor`, from 0, through the offsets of the parameter block that may hold an address. A pointer that
 * PTX only passes along shows as an integer, and a kernel that could not be read may have no fields at all.
 */
static bool next_address(const kf_layout *layout, uint32_t *cursor, uint32_t *offset) {
  while (*cursor < layout->field_count) {
    const kf_slot *field = &layout->fields[(*cursor)++];
    *offset = field->offset;
    if (field->size == sizeof(void *) && field->kind != KF_VALUE_FLOAT) return true;
  }
  while (!layout->self_contained) {
    *offset = ((*cursor)++ - layout->field_count) * sizeof(void *);
    if (*offset + sizeof(void *) > layout->parameter_bytes) break;
    if (!has_field_in(layout, *offset, sizeof(void *))) return true;
  }
  return false;
}

static uint64_t address_at(const void *block, uint32_t offset) {
  uint64_t address;
  memcpy(&address, (const char *)block + offset, sizeof address);
  return address;
}

/* The index of the move whose old range holds `size` bytes at `address`, or the count. */
static size_t move_of(const moves *arrays, uint64_t address, uint64_t size) {
  size_t i = 0;
  for (; i < arrays->count; i++) {
    uint64_t offset = address - (uintptr_t)arrays->from[i];
    if (offset < arrays->sizes[i] && size <= arrays->sizes[i] - offset) break;
  }
  return i;
}

static array array_at(const rebinder *self, const moves *arrays, uint64_t address) {
  size_t i = move_of(arrays, address, 1);
  array found = {0};
  if (i < arrays->count) return (array){.start = (uintptr_t)arrays->from[i], .size = arrays->sizes[i]};
  (void)allocations_find_extent(self->device, address, &found.start, &found.size);
  return found;
}

static kf_status find_reaches(rebinder *self) {
  if (self->reaches) return KF_OK;
  kfjit_reach *reaches = calloc(self->record->values.count + 1, sizeof *reaches);
  if (!reaches) return kf_out_of_memory();
  recording_read_values(self->record);
  kfjit_region region = recording_region(self->record, self->device, KFJIT_VOUCH_NOTHING);
  kf_status status = kfjit_find_reaches(self->device->jit, &region, reaches);
  if (status)
    free(reaches);
  else
    self->reaches = reaches;
  return status;
}

/* Whether the address at `offset` may be followed. If so, `value` gets its index, or UINT32_MAX for none. */
static bool is_followed(const kfjit_launch *launch, uint32_t offset, uint32_t *value) {
  const kfjit_kernel *kernel = launch->kernel;
  *value = UINT32_MAX;
  for (uint32_t i = 0; i < kernel->field_count; i++) {
    const kfjit_field *field = &kernel->fields[i];
    if (field->kind == KFJIT_VARIABLE || field->offset != offset) continue;
    *value = launch->first_value + i;
    return field->read || field->written || !kernel->self_contained;
  }
  return true;
}

/* An address that is only compared ends an array if the launch has another in it, or if it is in none. */
static uint64_t anchor_of_bound(const rebinder *self, const moves *arrays, const recorded_call *call,
                                uint64_t address) {
  array before = array_at(self, arrays, address - 1);
  bool ends_it = before.size && !array_at(self, arrays, address).size;
  for (uint32_t cursor = 0, offset; next_address(&call->kernel->layout, &cursor, &offset);)
    ends_it |= address_at(self->record->parameters.at + call->offset, offset) - before.start < before.size;
  return address - ends_it;
}

/* With no byte that it surely reaches: nobody indexes by data from the last bytes of an array, or from beside
 * one, unless the pointer is meant for its neighbour. */
static uint64_t anchor_by_position(const rebinder *self, const moves *arrays, uint64_t address) {
  array own = array_at(self, arrays, address);
  if (own.size && own.start == address) return address;
  for (uint64_t next = address + 1; next <= address + KFJIT_ONE_BASED_BYTES; next++)
    if (array_at(self, arrays, next).start == next) return next;
  return address - (!own.size && array_at(self, arrays, address - 1).size);
}

static kf_status find_anchor(rebinder *self, const moves *arrays, size_t launch, uint32_t offset,
                             uint64_t *anchor) {
  uint64_t address = *anchor;
  uint32_t value;
  if (!is_followed(&self->record->launches.at[launch], offset, &value)) {
    *anchor = anchor_of_bound(self, arrays, &self->record->calls.at[launch], address);
    return KF_OK;
  }
  /* The usual pointer starts an array that follows no other, and needs no analysis. */
  array own = array_at(self, arrays, address);
  if (own.size > KFJIT_ONE_BASED_BYTES && own.start == address && !array_at(self, arrays, address - 1).size)
    return KF_OK;
  KF_TRY(find_reaches(self));
  kfjit_reach reach = value == UINT32_MAX ? (kfjit_reach){0} : self->reaches[value];
  bool is_known = reach.low < reach.high;
  if (is_known && (reach.low > 0 || reach.high <= 0))
    *anchor = address + (reach.low > 0 ? reach.low : reach.high - 1);
  else if (!is_known || reach.high > KFJIT_ONE_BASED_BYTES)
    *anchor = is_known && !own.size ? address : anchor_by_position(self, arrays, address);
  return KF_OK;
}

/* A discard that stays behind must not claim an array that moves in under it. */
static bool keeps_discard(const moves *arrays, kfjit_discard *discard) {
  size_t move = move_of(arrays, discard->address, discard->size);
  if (move < arrays->count) {
    discard->address += (uintptr_t)arrays->to[move] - (uintptr_t)arrays->from[move];
    return true;
  }
  for (size_t i = 0; i < arrays->count; i++)
    if (ranges_overlap(discard->address, discard->size, (uintptr_t)arrays->to[i], arrays->sizes[i]))
      return false;
  return true;
}

static kf_status move_addresses(rebinder *self, const moves *arrays, unsigned char *moved) {
  const recording *record = self->record;
  EACH (call, record->calls)
    for (uint32_t cursor = 0, offset; next_address(&call->kernel->layout, &cursor, &offset);) {
      uint64_t address = address_at(record->parameters.at + call->offset, offset), anchor = address;
      if (address) KF_TRY(find_anchor(self, arrays, call - record->calls.at, offset, &anchor));
      size_t move = move_of(arrays, anchor, 1);
      if (move == arrays->count) continue;
      address += (uintptr_t)arrays->to[move] - (uintptr_t)arrays->from[move];
      memcpy(moved + call->offset + offset, &address, sizeof address);
    }
  return KF_OK;
}

kf_status rebind_arrays(rebinder *self, const moves *arrays) {
  recording *record = self->record;
  size_t bytes = record->parameters.count;
  /* Anchors depend on the launch's other addresses as they were, so the new ones are made beside them. */
  if (!TRY_RESERVE(record->parameters, 2 * bytes)) return kf_out_of_memory();
  unsigned char *moved = memcpy(record->parameters.at + bytes, record->parameters.at, bytes);
  KF_TRY(move_addresses(self, arrays, moved));
  memcpy(record->parameters.at, moved, bytes);
  REMOVE_IF(discard, record->discards, !keeps_discard(arrays, discard));
  return KF_OK;
}

kf_status rebind_parameter(rebinder *self, uint32_t launch, const kf_slot *parameter, const void *value) {
  recording *record = self->record;
  const recorded_call *call = &record->calls.at[launch];
  unsigned char *block = record->parameters.at + call->offset;
  /* What was given up was the old use of an address, not whatever array lies there now. */
  for (uint32_t cursor = 0, offset;
       record->discards.count && next_address(&call->kernel->layout, &cursor, &offset);) {
    if (offset < parameter->offset || offset + sizeof(void *) > parameter->offset + parameter->size) continue;
    uint64_t anchor = address_at(value, offset - parameter->offset);
    if (anchor == address_at(block, offset)) continue;
    KF_TRY(find_anchor(self, &(moves){0}, launch, offset, &anchor));
    REMOVE_IF(discard, record->discards, ranges_overlap(discard->address, discard->size, anchor, 1));
  }
  memcpy(block + parameter->offset, value, parameter->size);
  return KF_OK;
}
