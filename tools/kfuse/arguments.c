/* A job's arguments become a kernel's parameter block. */
#include "job.h"

#include "support/status.h"
#include <math.h>

#define WRONG(...) kf_fail(KF_INVALID_ARGUMENT, __VA_ARGS__)

static const job_buffer *find_buffer(const job *parsed, const char *name, size_t length) {
  EACH (buffer, parsed->buffers) {
    if (strlen(buffer->name) == length && memcmp(buffer->name, name, length) == 0) return buffer;
  }
  return NULL;
}

/* `text` is NAME, NAME+ELEMENTS or NAME-ELEMENTS. */
static kf_status read_pointer(const job *parsed, const char *text, uint64_t *bits) {
  const job_buffer *buffer = find_buffer(parsed, text, strlen(text));
  const char *sign = NULL;
  for (const char *at = text; (at = strpbrk(at, "+-")); at += strspn(at, "+-")) sign = at;
  unsigned long long offset = 0;
  if (!buffer && sign && (buffer = find_buffer(parsed, text, (size_t)(sign - text)))) {
    char *end;
    offset = strtoull(sign + 1, &end, 10);
    if (*end || end == sign + 1 || offset > buffer->count)
      return WRONG("in '%s', the offset must be a whole number from 0 to %zu", text, buffer->count);
  }
  if (!buffer) return WRONG("no buffer is named '%s'", text);
  *bits = (uintptr_t)buffer->memory + (sign && *sign == '-' ? -offset : offset) * buffer->type->size;
  return KF_OK;
}

static kf_status read_integer(const json_t *value, uint32_t size, uint64_t *bits) {
  json_int_t number = json_is_true(value);
  if (!json_is_boolean(value) && !json_whole_number(value, &number))
    return WRONG("the kernel takes a whole number here");
  if (size < 8 && (number < -(1LL << (8 * size - 1)) || number >= 1LL << (8 * size)))
    return WRONG("%" JSON_INTEGER_FORMAT " does not fit in %u bits", number, 8 * size);
  *bits = (uint64_t)number;
  return KF_OK;
}

static kf_status read_float(const json_t *value, uint32_t size, uint64_t *bits) {
  if (!json_is_number(value)) return WRONG("the kernel takes a number here");
  double number = json_number_value(value);
  float single = (float)number;
  if (size != sizeof number && size != sizeof single)
    return WRONG("a job cannot give a float of %u bytes; pass a float, and convert it in the kernel", size);
  if (size == sizeof single && isinf(single)) return WRONG("%g does not fit in a float", number);
  memcpy(bits, size == sizeof single ? (void *)&single : &number, size);
  return KF_OK;
}

static kf_status pack_scalar(const job *parsed, const json_t *value, const kf_slot *slot,
                             unsigned char *block) {
  uint64_t bits = 0;
  if (json_is_string(value) && slot->size == sizeof(void *) && slot->kind != KF_VALUE_FLOAT)
    KF_TRY(read_pointer(parsed, json_string_value(value), &bits));
  else if (slot->kind == KF_VALUE_BYTES) /* a member of unknown type is what its number is written as */
    KF_TRY((json_is_real(value) ? read_float : read_integer)(value, slot->size, &bits));
  else if (slot->kind == KF_VALUE_INTEGER)
    KF_TRY(read_integer(value, slot->size, &bits));
  else if (slot->kind == KF_VALUE_FLOAT)
    KF_TRY(read_float(value, slot->size, &bits));
  else if (!json_is_null(value))
    return WRONG("the kernel takes a pointer here, so name a buffer or give null");
  memcpy(block + slot->offset, &bits, slot->size);
  return KF_OK;
}

/* A struct is the flat list of its scalars. */
static kf_status pack_struct(const job *parsed, const json_t *list, const kf_layout *layout,
                             const kf_slot *parameter, unsigned char *block) {
  size_t count = 0;
  for (const kf_slot *field = layout->fields; field < layout->fields + layout->field_count; field++) {
    if (field->offset - parameter->offset >= parameter->size) continue;
    const json_t *value = json_array_get(list, count);
    if (value) KF_TRY(kf_annotate(pack_scalar(parsed, value, field, block), "field %zu", count));
    count++;
  }
  if (json_is_array(list) && json_array_size(list) == count) return KF_OK;
  return WRONG("the kernel takes a struct here, so give a list of its %zu scalars", count);
}

kf_status job_pack_arguments(const job *parsed, const job_launch *launch, const kf_layout *layout,
                             unsigned char *block) {
  if (json_array_size(launch->arguments) != layout->parameter_count)
    return WRONG("%s takes %u arguments, but 'args' has %zu", layout->name, layout->parameter_count,
                 json_array_size(launch->arguments));
  for (uint32_t i = 0; i < layout->parameter_count; i++) {
    const json_t *value = json_array_get(launch->arguments, i);
    const kf_slot *parameter = &layout->parameters[i];
    kf_status status = parameter->kind == KF_VALUE_BYTES
                           ? pack_struct(parsed, value, layout, parameter, block)
                           : pack_scalar(parsed, value, parameter, block);
    KF_TRY(kf_annotate(status, "argument %u of %s", i, layout->name));
  }
  return KF_OK;
}
