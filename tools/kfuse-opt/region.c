#include "region.h"

#include "support/status.h"
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST = 1024, MOST_VALUES = 8 * MOST, BUFFER_SHIFT = 40 };

/* Buffer i lies at address (i + 1) << BUFFER_SHIFT. */
typedef struct script {
  kfjit_module *module;
  kfjit_region region;
  kfjit_launch launches[MOST];
  kfjit_discard discards[MOST];
  uint64_t values[MOST_VALUES], sizes[MOST];
  const char *names[MOST];
  uint32_t name_count;
  kfjit_key compiled[MOST];
  uint32_t compiled_count;
} script;

static char *next_word(char **rest) { return strtok_r(NULL, " \t\r", rest); }

static uint64_t buffer_number(script *s, const char *name) {
  uint32_t i = 0;
  while (i < s->name_count && strcmp(s->names[i], name) != 0) i++;
  if (i == s->name_count && i < MOST - 1) s->names[s->name_count++] = name;
  return i;
}

static uint64_t read_argument(script *s, char *word, const kfjit_field *field) {
  if (!isalpha((unsigned char)*word))
    return (uint64_t)strtoll(word, NULL, 0) & UINT64_MAX >> (64 - 8 * field->size);
  const char *name = strsep(&word, "+");
  return ((buffer_number(s, name) + 1) << BUFFER_SHIFT) + (word ? strtoull(word, NULL, 0) : 0);
}

static char *read_shape(char *word, uint32_t shape[3]) {
  for (int axis = 0; axis < 3; axis++)
    shape[axis] = !axis || *word == 'x' ? strtoul(word + (axis > 0), &word, 10) : 1;
  return shape[0] && shape[1] && shape[2] ? word : NULL;
}

static kf_status read_launch(script *s, const char *name, char **rest) {
  kfjit_launch *launch = &s->launches[s->region.launch_count++];
  for (size_t i = 0; i < kfjit_module_kernel_count(s->module); i++)
    if (!strcmp(kfjit_module_kernel(s->module, i)->symbol, name))
      launch->kernel = kfjit_module_kernel(s->module, i);
  if (!launch->kernel) return kf_fail(KF_NOT_FOUND, "no kernel is called %s", name);
  char *grid = next_word(rest), *block = next_word(rest);
  const char *after_block = block && read_shape(grid, launch->grid) ? read_shape(block, launch->block) : NULL;
  if (!after_block) return kf_fail(KF_INVALID_ARGUMENT, "%s needs a grid and a block", name);
  launch->shared = *after_block == '/' ? strtoul(after_block + 1, NULL, 10) : 0;
  launch->first_value = s->region.value_count;
  for (const kfjit_field *field = launch->kernel->fields;
       field < launch->kernel->fields + launch->kernel->field_count; field++) {
    char *word = field->kind == KFJIT_VARIABLE ? NULL : next_word(rest);
    if ((!word && field->kind != KFJIT_VARIABLE) || s->region.value_count == MOST_VALUES)
      return kf_fail(KF_INVALID_ARGUMENT, "%s lacks an argument", name);
    s->values[s->region.value_count++] =
        word ? read_argument(s, word, field) : (buffer_number(s, field->variable) + 1) << BUFFER_SHIFT;
  }
  return KF_OK;
}

static kf_status read_line(script *s, char *line) {
  char *rest = NULL;
  const char *comment = strtok_r(line, " ", &rest),
             *verb = comment && !strcmp(comment, ";") ? next_word(&rest) : NULL,
             *name = verb ? next_word(&rest) : NULL;
  if (!name) return KF_OK;
  if (s->region.launch_count == MOST || s->region.discard_count == MOST)
    return kf_fail(KF_UNSUPPORTED, "more than %d launches", MOST);
  if (!strcmp(verb, "ALLOCATE:")) s->sizes[buffer_number(s, name)] = strtoull(rest, NULL, 0);
  if (!strcmp(verb, "DISCARD:"))
    s->discards[s->region.discard_count++] =
        (kfjit_discard){(buffer_number(s, name) + 1) << BUFFER_SHIFT, (uint64_t)1 << (BUFFER_SHIFT - 1),
                        s->region.launch_count};
  return strcmp(verb, "LAUNCH:") ? KF_OK : read_launch(s, name, &rest);
}

static bool find_allocation(void *context, uint64_t address, uint64_t *base, uint64_t *size) {
  const script *s = context;
  uint64_t number = (address >> BUFFER_SHIFT) - 1;
  *base = (number + 1) << BUFFER_SHIFT;
  *size = number < s->name_count ? s->sizes[number] : 0;
  return address - *base < *size;
}

static uint32_t code_number(const script *s, kfjit_key key) {
  uint32_t i = 0;
  while (i < s->compiled_count && memcmp(&s->compiled[i], &key, sizeof key) != 0) i++;
  return i;
}

static bool find_code(void *context, kfjit_key key, kfjit_resources *resources) {
  *resources = (kfjit_resources){0};
  return code_number(context, key) < ((script *)context)->compiled_count;
}

static kf_status add_code(void *context, kfjit_key key, const kfjit_code *code, kfjit_resources *resources) {
  script *s = context;
  (void)code, (void)resources;
  if (s->compiled_count < MOST) s->compiled[s->compiled_count++] = key;
  return KF_OK;
}

static void print_dump(void *stage, const char *name, const char *text, size_t size) {
  if (!strncmp(name, stage, strlen(stage))) printf("%.*s\n", (int)size, text);
}

static const char *buffer_name(const script *s, const kfjit_buffer *buffer) {
  uint64_t number = (s->values[buffer->value] >> BUFFER_SHIFT) - 1;
  return number < s->name_count ? s->names[number] : "?";
}

static void print_plan(const script *s, const kfjit_plan *plan) {
  static const char *const places[] = {"memory", "shared", "registers"};
  printf("steps: %u, workspace: %" PRIu64 "%s\n", plan->step_count, plan->workspace_bytes,
         plan->provisional ? ", provisional" : "");
  for (const kfjit_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
    printf("step:");
    for (uint32_t i = 0; i < step->launch_count; i++) printf(" %u", step->launches[i]);
    printf(": %s", step->schedule);
    if (step->fused)
      printf("; code %u, %u x %u, %u shared, %u words", code_number(s, step->code), step->blocks,
             step->threads, step->shared, step->word_count);
    printf("\n");
  }
  for (const kfjit_buffer *b = plan->buffers; b < plan->buffers + plan->buffer_count; b++)
    if (b->written)
      printf("buffer %s: %s, %s\n", buffer_name(s, b), places[b->place],
             b->stored ? "stored" : "internalized");
  for (const kfjit_refusal *r = plan->refusals; r < plan->refusals + plan->refusal_count; r++)
    printf("refused %u and %u over %s: %s\n", r->first, r->second,
           r->buffer < 0 ? "nothing" : buffer_name(s, &plan->buffers[r->buffer]), r->reason);
}

kf_status print_fusion(kfjit *jit, const char *text, size_t size, const char *stage, kfjit_options options) {
  script *s = calloc(1, sizeof *s);
  char *lines = strndup(text, size), *rest = NULL;
  kf_status status = s && lines ? kfjit_module_load(jit, text, size, &s->module) : kf_out_of_memory();
  if (!status)
    s->region =
        (kfjit_region){s->launches, s->values, s->discards, .find_allocation = find_allocation, .context = s};
  for (char *line = status ? NULL : strtok_r(lines, "\n", &rest); line && !status;
       line = strtok_r(NULL, "\n", &rest))
    status = read_line(s, line);
  kfjit_plan *plan = NULL;
  options.dump = strcmp(stage, "plan") ? print_dump : NULL;
  options.context = (void *)stage;
  if (!status)
    status = kfjit_plan_create(jit, &s->region, &options, &(kfjit_code_store){find_code, add_code, s}, &plan);
  if (!status && !options.dump) print_plan(s, plan);
  kfjit_plan_destroy(plan);
  if (s) kfjit_module_destroy(s->module);
  free(lines);
  free(s);
  return status;
}
