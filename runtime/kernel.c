/* A kernel's layout, and finding it by name. */
#include "module.h"

#include <stdio.h>

enum { MAX_THREADS = 1024, MAX_NAMES_LISTED = 20 };

static kf_value_kind value_kind(const kfjit_field *field) {
  if (field->kind == KFJIT_INTEGER) return field->untyped ? KF_VALUE_BYTES : KF_VALUE_INTEGER;
  return field->kind == KFJIT_FLOAT ? KF_VALUE_FLOAT : KF_VALUE_POINTER;
}

static void describe_slots(kf_kernel *kernel) {
  const kfjit_kernel *jit = kernel->jit;
  kf_slot *parameters = (kf_slot *)kernel->layout.parameters, *fields = parameters + jit->parameter_count;
  kernel->layout.parameter_bytes = jit->parameter_bytes;
  kernel->layout.fields = fields;
  kernel->layout.field_count = 0;
  for (const kfjit_field *field = jit->fields; field < jit->fields + jit->field_count; field++)
    if (field->kind != KFJIT_VARIABLE)
      fields[kernel->layout.field_count++] = (kf_slot){.kind = value_kind(field),
                                                       .offset = field->offset,
                                                       .size = field->size,
                                                       .read = field->read,
                                                       .written = field->written,
                                                       .steers = field->steers,
                                                       .float_size = field->float_size};

  for (uint32_t i = 0; i < jit->parameter_count; i++) {
    kf_slot *slot = &parameters[i];
    *slot = (kf_slot){
        .kind = KF_VALUE_BYTES, .offset = jit->parameters[i].offset, .size = jit->parameters[i].size};
    for (const kf_slot *field = fields; field < fields + kernel->layout.field_count; field++) {
      if (field->offset - slot->offset >= slot->size) continue;
      if (!jit->parameters[i].aggregate) *slot = *field;
      slot->read |= field->read;
      slot->written |= field->written;
    }
  }
}

static uint32_t largest_alignment(const kfjit_kernel *jit) {
  uint32_t largest = KFJIT_BLOCK_ALIGNMENT;
  for (uint32_t i = 0; i < jit->parameter_count; i++)
    if (jit->parameters[i].alignment > largest) largest = jit->parameters[i].alignment;
  return largest;
}

kf_status kernel_describe(kf_kernel *kernel, kf_module *module, const kfjit_kernel *jit) {
  kf_slot *slots = calloc(jit->parameter_count + jit->field_count + 1, sizeof *slots);
  *kernel = (kf_kernel){.module = module,
                        .jit = jit,
                        .alignment = largest_alignment(jit),
                        .variables = calloc(jit->field_count + 1, sizeof *kernel->variables),
                        .layout = {.symbol = jit->symbol,
                                   .name = jit->name,
                                   .parameter_count = jit->parameter_count,
                                   .parameters = slots,
                                   .static_shared = jit->static_shared,
                                   .self_contained = jit->self_contained,
                                   .may_fail = jit->may_fail,
                                   .may_hang = jit->may_hang,
                                   .max_threads = jit->max_threads ? jit->max_threads : MAX_THREADS}};
  if (!slots || !kernel->variables) return kf_out_of_memory();
  describe_slots(kernel);
  return KF_OK;
}

void kernel_clear(kf_kernel *kernel) {
  free((void *)kernel->layout.parameters);
  free(kernel->variables);
}

const kf_layout *kf_kernel_layout(const kf_kernel *kernel) { return kernel ? &kernel->layout : NULL; }

/* Whether `name` starts with `wanted`, spaces aside, and then ends or opens a list. */
static bool starts_with_name(const char *name, const char *wanted) {
  for (;; name++, wanted++) {
    name += strspn(name, " ");
    wanted += strspn(wanted, " ");
    if (!*wanted) return !*name || *name == '(' || *name == '<';
    if (*name != *wanted) return false;
  }
}

/* `wanted` may leave out the return type and leading namespaces. */
static bool matches(const char *name, const char *wanted) {
  if (starts_with_name(name, wanted)) return true;
  int depth = 0;
  for (const char *at = name; *at; at++) {
    depth += (*at == '(' || *at == '<') - (*at == ')' || *at == '>');
    if (!depth && (*at == ' ' || *at == ':') && starts_with_name(at + 1, wanted)) return true;
  }
  return false;
}

static kf_status fail_with_candidates(const kf_module *module, const char *name, bool ambiguous) {
  char *list = NULL;
  size_t size, listed = 0;
  FILE *text = open_memstream(&list, &size);
  if (!text) return kf_out_of_memory();
  for (size_t i = 0; i < module->kernel_count && listed <= MAX_NAMES_LISTED; i++) {
    const char *candidate = module->kernels[i].layout.name;
    if (ambiguous && !matches(candidate, name)) continue;
    fprintf(text, "%s%s", listed ? "; " : "", listed < MAX_NAMES_LISTED ? candidate : "...");
    listed++;
  }
  fclose(text);
  const char *names = list && *list ? list : "none";
  kf_status status = ambiguous
                         ? kf_fail(KF_INVALID_ARGUMENT, "the kernel name '%s' could mean: %s", name, names)
                         : kf_fail(KF_NOT_FOUND, "no kernel is named '%s'; the module has: %s", name, names);
  free(list);
  return status;
}

static kf_status find(kf_module *module, const char *name, kf_kernel **found) {
  size_t match_count = 0;
  for (kf_kernel *kernel = module->kernels; kernel < module->kernels + module->kernel_count; kernel++) {
    bool exact = strcmp(kernel->layout.symbol, name) == 0 || strcmp(kernel->layout.name, name) == 0;
    if (!exact && (!*name || !matches(kernel->layout.name, name))) continue;
    *found = kernel;
    if (exact) return KF_OK;
    match_count++;
  }
  return match_count == 1 ? KF_OK : fail_with_candidates(module, name, match_count > 1);
}

/* A block with the device's own offsets is no longer a C struct, and has none of a struct's padding. */
static void move_parameters(kf_kernel *kernel, const uint32_t *offsets) {
  bool moved = false;
  for (uint32_t i = 0; i < kernel->jit->parameter_count; i++)
    moved |= offsets[i] != kernel->jit->parameters[i].offset;
  if (!moved) return;
  kfjit_move_parameters(kernel->module->jit, kernel - kernel->module->kernels, offsets);
  kernel->alignment = KFJIT_BLOCK_ALIGNMENT;
  describe_slots(kernel);
}

static kf_status find_function(kf_kernel *kernel, uint32_t *offsets) {
  kf_module *module = kernel->module;
  const kfjit_kernel *jit = kernel->jit;
  bool users = jit->stays_text || (jit->uses_variables && module->users_variables);
  kfp_code *code = NULL;
  KF_TRY(module_code(module, users, &code));
  kfp_function *function;
  kfp_resources resources = {.parameter_offsets = offsets, .parameter_count = jit->parameter_count};
  for (uint32_t i = 0; offsets && i < jit->parameter_count; i++) offsets[i] = jit->parameters[i].offset;
  KF_TRY(PLUGIN(module->device, code_function, code, kernel->layout.symbol, &function, &resources));
  if (offsets) move_parameters(kernel, offsets);
  kernel->function = function;
  ((kfjit_kernel *)jit)->registers = resources.registers; /* before any launch of it can be planned */
  if (resources.max_threads && resources.max_threads < kernel->layout.max_threads)
    kernel->layout.max_threads = resources.max_threads;
  return KF_OK;
}

static bool is_over_aligned(const kf_kernel *kernel) {
  return largest_alignment(kernel->jit) > KFJIT_BLOCK_ALIGNMENT;
}

/* Done on first use, since a driver may load each function lazily. */
static kf_status bind(kf_kernel *kernel) {
  kf_module *module = kernel->module;
  LOCKED(&module->lock);
  if (kernel->function) return KF_OK;
  for (uint32_t i = 0; i < kernel->jit->field_count; i++) {
    if (kernel->jit->fields[i].kind != KFJIT_VARIABLE) continue;
    void *address = NULL;
    KF_TRY(module_variable(module, kernel->jit->fields[i].variable, &address, NULL));
    kernel->variables[i] = (uintptr_t)address;
  }
  if (!is_over_aligned(kernel)) return find_function(kernel, NULL);
  uint32_t *offsets = calloc(kernel->jit->parameter_count, sizeof *offsets);
  kf_status status = offsets ? find_function(kernel, offsets) : kf_out_of_memory();
  free(offsets);
  return status;
}

const kf_layout *kf_module_layout(const kf_module *module, size_t index) {
  if (index >= kf_module_kernel_count(module)) return NULL;
  kf_kernel *kernel = &module->kernels[index];
  /* Only the device knows these offsets. If it cannot say, kf_module_kernel will fail too. */
  if (is_over_aligned(kernel)) kf_status_free(bind(kernel));
  return &kernel->layout;
}

static kf_status find_and_bind(kf_module *module, const char *name, bool waits, kf_kernel **kernel) {
  kf_kernel *found = *kernel = NULL;
  if (module->source) KF_TRY(lazy_find(module, name, waits, &module));
  if (!module) return KF_OK;
  KF_TRY(find(module, name, &found));
  KF_TRY(kf_annotate(bind(found), "the kernel '%s'", name));
  *kernel = found;
  return KF_OK;
}

kf_status kf_module_kernel(kf_module *module, const char *name, kf_kernel **kernel) {
  REQUIRE(module);
  REQUIRE(name);
  REQUIRE(kernel);
  return find_and_bind(module, name, true, kernel);
}

kf_status kf_module_kernel_if_ready(kf_module *module, const char *name, kf_kernel **kernel) {
  REQUIRE(module);
  REQUIRE(name);
  REQUIRE(kernel);
  return find_and_bind(module, name, false, kernel);
}
