#include "frontend/inspect.h"

#include "frontend/frontend.h"
#include <string.h>

static void print_message(char *text, FILE *out) {
  fputs(text, out);
  LLVMDisposeMessage(text);
}

typedef struct inspection {
  const char *image, *names;
  size_t size;
  const kfjit_kernel *kernel;
  FILE *out;
} inspection;

static void run_steps(kfjit *jit, void *context) {
  const inspection *it = context;
  LLVMModuleRef ir = NULL;
  require(kfjit_read_module(jit, it->image, it->size, &ir));
  for (const char *names = it->names; *names;) {
    size_t length = strcspn(names, ",");
    require(kfjit_run_step(jit, ir, names, length));
    names += length + (names[length] == ',');
  }
  require(kfjit_verify(ir));
  print_message(LLVMPrintModuleToString(ir), it->out);
}

kf_status kfjit_print_after(kfjit *jit, const char *image, size_t size, const char *names, FILE *out) {
  return kfjit_run(jit, run_steps, &(inspection){.image = image, .size = size, .names = names, .out = out});
}

static void print_body(kfjit *jit, void *context) {
  (void)jit;
  const inspection *it = context;
  print_message(LLVMPrintValueToString(kfjit_body(it->kernel)), it->out);
}

kf_status kfjit_print_body(kfjit *jit, const kfjit_kernel *kernel, FILE *out) {
  const char *unfusable = kfjit_normal_form(kernel)->unfusable;
  if (!unfusable) return kfjit_run(jit, print_body, &(inspection){.kernel = kernel, .out = out});
  fprintf(out, "  unfusable: %s\n", unfusable);
  return KF_OK;
}
