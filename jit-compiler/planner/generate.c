/* From a shaped kernel to device code. This needs nothing of the plan, so any thread or process can do it. */
#include "passes/pipeline.h"
#include "target/target.h"

typedef struct generation {
  const kfjit_options *options;
  kfjit_code shaped, *code;
} generation;

static void generate(kfjit *jit, void *context) {
  const generation *it = context;
  const kfjit_options *options = it->options;
  scope_watch(options->cancelled);
  LLVMModuleRef ir = finish_kernel(jit, options, it->shaped);
  scope_poll();
  require(jit->target->lower(jit, ir, it->code));
  if (options->dump && jit->target == &kfjit_nvptx_target)
    options->dump(options->context, "fused.ptx", it->code->bytes, it->code->size);
}

kf_status kfjit_generate_code(const kfjit *jit, const kfjit_options *options, kfjit_code shaped,
                              kfjit_code *code) {
  return kfjit_run(jit, generate, &(generation){.options = options, .shaped = shaped, .code = code});
}

bool kfjit_is_shaped(const kfjit_code *code) {
  static const char bitcode_magic[] = {'B', 'C', '\xC0', '\xDE'};
  return code->size >= sizeof bitcode_magic && !memcmp(code->bytes, bitcode_magic, sizeof bitcode_magic);
}
