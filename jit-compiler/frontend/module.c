/* Loading a module, and compiling its kernels as they are. */
#include "frontend/frontend.h"
#include "target/target.h"
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

struct kfjit_module {
  kfjit *jit;
  LLVMModuleRef unfused, bodies;
  const char *text;
  normal_kernel_list kernels;
  scope_memory *memory; /* of the kernels and the text */
};

void kfjit_module_destroy(kfjit_module *module) {
  if (!module) return;
  pthread_mutex_lock(&module->jit->lock);
  if (module->unfused) LLVMDisposeModule(module->unfused);
  if (module->bodies) LLVMDisposeModule(module->bodies);
  pthread_mutex_unlock(&module->jit->lock);
  scope_release_memory(module->memory);
  free(module);
}

/* The image and libdevice cover every callee and constant. */
static void set_keys(kfjit_module *module, const char *image, size_t size) {
  XXH128_hash_t whole = XXH3_128bits_withSeed(image, size, module->jit->library_hash);
  for (int i = 0; i < module->kernels.count; i++) {
    kfjit_kernel *kernel = &module->kernels.at[i].kernel;
    XXH128_hash_t name = XXH3_128bits_withSeed(kernel->symbol, strlen(kernel->symbol), whole.low64);
    kernel->key = (kfjit_key){name.low64, name.high64 ^ whole.high64};
  }
}

typedef struct loading {
  kfjit_module *module;
  const char *image;
  size_t size;
} loading;

static void load(void *context) {
  const loading *it = context;
  kfjit_module *module = it->module;
  kfjit *jit = module->jit;
  jit->library_hash = 0;
  require(kfjit_read_module(jit, it->image, it->size, &module->unfused));
  require(kfjit_normalize(jit, module->unfused));
  module->bodies = LLVMCloneModule(module->unfused);
  normal_kernel_list kernels = {0};
  require(kfjit_extract_kernels(jit, module->bodies, &kernels));
  module->kernels = (normal_kernel_list){.at = LASTING_COPY(kernels), .count = kernels.count};
  set_keys(module, it->image, it->size);
  for (int i = 0; i < module->kernels.count && !module->text; i++) {
    if (!jit->target->runs_ptx) module->kernels.at[i].kernel.stays_text = false;
    if (module->kernels.at[i].kernel.stays_text)
      module->text = scope_format("%.*s", (int)it->size, it->image);
  }
  module->memory = scope_take_memory();
}

kf_status kfjit_module_load(kfjit *jit, const void *image, size_t size, kfjit_module **result) {
  static const char byte_order_mark[] = {'\xEF', '\xBB', '\xBF'};
  if (size >= sizeof byte_order_mark && !memcmp(image, byte_order_mark, sizeof byte_order_mark))
    image = (const char *)image + sizeof byte_order_mark, size -= sizeof byte_order_mark;
  kfjit_module *module = calloc(1, sizeof *module);
  if (!module) return kf_out_of_memory();
  module->jit = jit;
  kf_status status = kfjit_run(jit, load, &(loading){module, image, size});
  if (status)
    kfjit_module_destroy(module);
  else
    *result = module;
  return status;
}

size_t kfjit_module_kernel_count(const kfjit_module *module) { return module->kernels.count; }

const kfjit_kernel *kfjit_module_kernel(const kfjit_module *module, size_t index) {
  return &module->kernels.at[index].kernel;
}

const char *kfjit_module_text(const kfjit_module *module) { return module->text; }

void kfjit_move_parameters(kfjit_module *module, size_t index, const uint32_t *offsets) {
  kfjit_kernel *kernel = &module->kernels.at[index].kernel;
  kfjit_field *field = (kfjit_field *)kernel->fields;
  for (uint32_t i = 0; i < kernel->parameter_count; i++) {
    kfjit_parameter *parameter = (kfjit_parameter *)&kernel->parameters[i];
    for (; field < kernel->fields + kernel->field_count && kfjit_is_field_of(field, parameter); field++)
      field->offset += offsets[i] - parameter->offset;
    parameter->offset = offsets[i];
    kernel->parameter_bytes = parameter->offset + parameter->size;
  }
}

typedef struct compiling {
  const kfjit_module *module;
  kfjit_code *code;
} compiling;

static void dispose_module(void *ir) { LLVMDisposeModule(ir); }

static void compile(void *context) {
  const compiling *it = context;
  kfjit *jit = it->module->jit;
  LLVMModuleRef ir = LLVMCloneModule(it->module->unfused);
  scope_defer(ir, dispose_module);
  IR_EACH_FUNCTION (kernel, ir)
    if (it->module->text && ir_string_attribute(kernel, KFJIT_STAYS_PTX)) LLVMDeleteFunction(kernel);
  kfjit_define_undefined(ir);
  require(jit->target->optimize(jit, ir));
  require(jit->target->lower(jit, ir, it->code));
}

kf_status kfjit_module_compile(kfjit_module *module, kfjit_code *code) {
  return kfjit_run(module->jit, compile, &(compiling){module, code});
}
