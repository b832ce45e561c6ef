#include "job.h"

#include "support/status.h"
#include <stdio.h>

enum { MAX_LAUNCHES = 65536, MAX_NESTING = 16 };

static const element_type types[] = {
    {"u8", 1, UNSIGNED},    {"i8", 1, SIGNED},        {"u16", 2, UNSIGNED},   {"i16", 2, SIGNED},
    {"u32", 4, UNSIGNED},   {"i32", 4, SIGNED},       {"u64", 8, UNSIGNED},   {"i64", 8, SIGNED},
    {"f16", 2, IEEE_FLOAT}, {"bf16", 2, BRAIN_FLOAT}, {"f32", 4, IEEE_FLOAT}, {"f64", 8, IEEE_FLOAT}};

#define MALFORMED(...) kf_fail(KF_INVALID_ARGUMENT, __VA_ARGS__)

/* `list` is like "a, b, c". */
static bool is_listed(const char *list, const char *key) {
  for (size_t length; *list; list += length + strspn(list + length, ", ")) {
    length = strcspn(list, ",");
    if (length == strlen(key) && memcmp(list, key, length) == 0) return true;
  }
  return false;
}

/* Unknown keys come first, since a misspelt key is also a missing one. */
static kf_status check_keys(json_t *object, const char *known, const char *const required[]) {
  if (!json_is_object(object)) return MALFORMED("expected an object with the keys %s", known);
  for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
    if (!is_listed(known, json_object_iter_key(at)))
      return MALFORMED("unknown key '%s'; the keys here are %s", json_object_iter_key(at), known);
  for (; *required; required++)
    if (!json_object_get(object, *required)) return MALFORMED("'%s' is missing", *required);
  return KF_OK;
}
#define CHECK_KEYS(object, known, ...)                                                                       \
  KF_TRY(check_keys(object, known, (const char *const[]){__VA_ARGS__, NULL}))

bool json_whole_number(const json_t *value, json_int_t *number) {
  double real = json_real_value(value);
  *number =
      json_is_real(value) && real > -0x1p63 && real < 0x1p63 ? (json_int_t)real : json_integer_value(value);
  return json_is_integer(value) || (json_is_real(value) && (double)*number == real);
}

static kf_status read_count(const json_t *value, const char *key, json_int_t most, json_int_t *count) {
  if (json_whole_number(value, count) && *count >= 0 && *count <= most) return KF_OK;
  return MALFORMED("'%s' takes whole numbers from 0 to %" JSON_INTEGER_FORMAT, key, most);
}

static kf_status read_text(const json_t *object, const char *key, const char **text) {
  *text = json_string_value(json_object_get(object, key));
  return *text && **text ? KF_OK : MALFORMED("'%s' must be a string, and not empty", key);
}

static kf_status read_buffer(job *parsed, const char *name, json_t *object) {
  if (!*name || strchr(name, '/'))
    return MALFORMED("the name is used for a file, so it cannot be empty or have a /");
  CHECK_KEYS(object, "type, count, scratch", "type", "count");
  job_buffer buffer = {.name = name};
  const char *type;
  KF_TRY(read_text(object, "type", &type));
  for (size_t i = 0; i < KF_COUNT(types); i++)
    if (strcmp(type, types[i].name) == 0) buffer.type = &types[i];
  if (!buffer.type)
    return MALFORMED("unknown type '%s'; the types are u8 to u64, i8 to i64, f16, bf16, f32 and f64", type);
  json_int_t count;
  KF_TRY(read_count(json_object_get(object, "count"), "count", 1LL << 48, &count));
  buffer.count = (size_t)count;
  buffer.bytes = buffer.count * buffer.type->size;
  const json_t *scratch = json_object_get(object, "scratch");
  if (scratch && !json_is_boolean(scratch)) return MALFORMED("'scratch' must be true or false");
  buffer.scratch = json_is_true(scratch);
  return TRY_PUSH(parsed->buffers, buffer) ? KF_OK : kf_out_of_memory();
}

static kf_status read_shape(const json_t *object, const char *key, uint32_t shape[3]) {
  const json_t *value = json_object_get(object, key);
  size_t rank = json_is_number(value) ? 1 : json_array_size(value);
  if (rank < 1 || rank > 3) return MALFORMED("'%s' must be a list of one to three numbers", key);
  for (size_t axis = 0; axis < 3; axis++) {
    json_int_t extent = 1;
    if (axis < rank)
      KF_TRY(
          read_count(json_is_array(value) ? json_array_get(value, axis) : value, key, UINT32_MAX, &extent));
    shape[axis] = (uint32_t)extent;
  }
  return KF_OK;
}

static kf_status append(launch_order *order, uint32_t index) {
  if (order->count == MAX_LAUNCHES) return MALFORMED("there are more than %d launches", MAX_LAUNCHES);
  return TRY_PUSH(*order, index) ? KF_OK : kf_out_of_memory();
}

static kf_status read_launch(job *parsed, json_t *object, const char *where, launch_order *order) {
  CHECK_KEYS(object, "kernel, grid, block, shared, args", "kernel", "grid", "block");
  job_launch launch = {.arguments = json_object_get(object, "args")};
  KF_TRY(read_text(object, "kernel", &launch.kernel_name));
  KF_TRY(read_shape(object, "grid", launch.range.grid));
  KF_TRY(read_shape(object, "block", launch.range.block));
  json_int_t shared = 0;
  if (json_object_get(object, "shared"))
    KF_TRY(read_count(json_object_get(object, "shared"), "shared", UINT32_MAX, &shared));
  launch.range.shared = (uint32_t)shared;
  if (launch.arguments && !json_is_array(launch.arguments)) return MALFORMED("'args' must be a list");
  if (!TRY_RESERVE(parsed->launches, parsed->launches.count + 1) || !(launch.where = strdup(where)))
    return kf_out_of_memory();
  parsed->launches.at[parsed->launches.count++] = launch;
  return append(order, (uint32_t)parsed->launches.count - 1);
}

static kf_status read_repeat_count(json_t *object, int depth, json_int_t *times) {
  CHECK_KEYS(object, "repeat, launches", "repeat", "launches");
  if (depth == MAX_NESTING) return MALFORMED("repeats are nested more than %d deep", MAX_NESTING);
  return read_count(json_object_get(object, "repeat"), "repeat", MAX_LAUNCHES, times);
}

/* Makes the launches from `first` on occur `times` times. */
static kf_status repeat_tail(launch_order *order, size_t first, json_int_t times) {
  size_t end = first + (order->count - first) * (size_t)times, period = order->count - first;
  if (!times) order->count = first;
  while ((size_t)order->count < end) KF_TRY(append(order, order->at[order->count - period]));
  return KF_OK;
}

static kf_status read_list(job *parsed, const json_t *list, const char *name, int depth,
                           launch_order *order) {
  if (!json_is_array(list)) return MALFORMED("%s: expected a list of launches", name);
  for (size_t i = 0; i < json_array_size(list); i++) {
    json_t *item = json_array_get(list, i);
    char where[32 * (MAX_NESTING + 2)], inner[sizeof where + sizeof ".launches"];
    (void)snprintf(where, sizeof where, "%s[%zu]", name, i);
    if (!json_object_get(item, "repeat") && !json_object_get(item, "launches")) {
      KF_TRY(kf_annotate(read_launch(parsed, item, where, order), "%s", where));
      continue;
    }
    json_int_t times = 0;
    size_t first = order->count;
    (void)snprintf(inner, sizeof inner, "%s.launches", where);
    KF_TRY(kf_annotate(read_repeat_count(item, depth, &times), "%s", where));
    KF_TRY(read_list(parsed, json_object_get(item, "launches"), inner, depth + 1, order));
    KF_TRY(kf_annotate(repeat_tail(order, first, times), "%s", where));
  }
  return KF_OK;
}

kf_status job_parse(const char *text, size_t size, job *parsed) {
  *parsed = (job){0};
  if (size >= 3 && memcmp(text, "\xEF\xBB\xBF", 3) == 0) text += 3, size -= 3;
  if (memchr(text, 0, size))
    return MALFORMED("the file is not UTF-8 text; if it is UTF-16, save it as UTF-8");
  json_error_t error;
  json_t *root = parsed->document = json_loadb(text, size, JSON_REJECT_DUPLICATES, &error);
  if (!root) return MALFORMED("line %d, column %d: not valid JSON: %s", error.line, error.column, error.text);
  CHECK_KEYS(root, "about, source, buffers, setup, launches", "source", "launches");
  KF_TRY(read_text(root, "source", &parsed->source));

  json_t *buffers = json_object_get(root, "buffers"), *setup = json_object_get(root, "setup");
  if (buffers && !json_is_object(buffers)) return MALFORMED("'buffers' must map names to buffers");
  for (void *at = json_object_iter(buffers); at; at = json_object_iter_next(buffers, at)) {
    const char *name = json_object_iter_key(at);
    KF_TRY(kf_annotate(read_buffer(parsed, name, json_object_iter_value(at)), "buffer '%s'", name));
  }
  if (setup) KF_TRY(read_list(parsed, setup, "setup", 0, &parsed->setup));
  return read_list(parsed, json_object_get(root, "launches"), "launches", 0, &parsed->order);
}

void job_clear(job *parsed) {
  EACH (launch, parsed->launches) {
    free(launch->where);
    free(launch->parameters);
  }
  free(parsed->launches.at);
  free(parsed->buffers.at);
  free(parsed->setup.at);
  free(parsed->order.at);
  json_decref(parsed->document);
  *parsed = (job){0};
}
