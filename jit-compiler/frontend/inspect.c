#include "frontend/inspect.h"

#include "frontend/frontend.h"
#include <string.h>

static void print_message(char *text, FILE *out) {
  fputs(text, out);
  LLVMDisposeMessage(text);
}

typedef struct inspection {
  kfjit *jit;
  const char *image, *names;
  size_t size;
  LLVMModuleRef ir;
} inspection;

static void run_steps(void *context) {
  inspection *it = context;
  require(kfjit_read_module(it->jit, it->image, it->size, &it->ir));
  for (const char *names = it->names; *names;) {
    size_t length = strcspn(names, ",");
    require(kfjit_run_step(it->jit, it->ir, names, length));
    names += length + (names[length] == ',');
  }
  require(kfjit_verify(it->ir));
}

kf_status kfjit_print_after(kfjit *jit, const char *image, size_t size, const char *names, FILE *out) {
  inspection it = {jit, image, names, size};
  kf_status status = kfjit_run(jit, run_steps, &it);
  if (!status) print_message(LLVMPrintModuleToString(it.ir), out);
  if (it.ir) LLVMDisposeModule(it.ir);
  return status;
}

void kfjit_print_body(const kfjit_kernel *kernel, FILE *out) {
  const kfjit_normal_kernel *normal = kfjit_normal_form(kernel);
  if (normal->body)
    print_message(LLVMPrintValueToString(normal->body), out);
  else
    fprintf(out, "  unfusable: %s\n", normal->unfusable);
}
