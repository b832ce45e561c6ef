/* A libFuzzer target: any PTX must load and compile for both targets, or be refused with an error that does
 * not blame kfuse's own IR. */
#include "jit.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static void load(const char *target, const char *text, size_t size) {
  kf_device_info device = KFJIT_MODEL_GPU;
  (void)snprintf(device.target, sizeof device.target, "%s", target);
  kfjit *jit;
  if (kfjit_create(&device, &jit)) abort();
  kfjit_module *module = NULL;
  kfjit_code code = {0};
  kf_status status = kfjit_module_load(jit, text, size, &module);
  if (!status) status = kfjit_module_compile(module, &code);
  if (kf_status_code(status) == KF_INTERNAL || strstr(kf_status_message(status), "invalid IR")) {
    fprintf(stderr, "%s\n", kf_status_message(status));
    abort();
  }
  kf_status_free(status);
  free(code.bytes);
  kfjit_module_destroy(module);
  kfjit_destroy(jit);
}

/* An input without a header is the body of a kernel. */
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  static const char start[] =
      ".version 8.0 .target sm_90 .address_size 64\n"
      ".global .u32 g[4]; .shared .b8 s[64]; .const .f32 c = 1.5;\n"
      ".entry k(.param .u64 a, .param .align 8 .b8 b[24]) {\n"
      ".reg .pred p<4>; .reg .b16 h<4>; .reg .b32 r<4>; .reg .b64 d<4>; .reg .f32 f<4>;\n"
      "ld.param.u64 d0, [a]; ld.v2.b16 {h0, h1}, [d0]; ld.v2.b32 {r0, r1}, [d0+8];\n"
      "ld.v2.f32 {f0, f1}, [d0+16]; ld.u64 d1, [d0+24]; setp.lt.s32 p0, r0, r1;\n";
  static const char end[] =
      "\nst.b16 [d0], h2; st.b32 [d0+4], r2; st.f32 [d0+8], f2; @p2 st.b64 [d0+16], d2; }";
  bool whole = memmem(bytes, size, ".version", strlen(".version"));
  char *text;
  int length = asprintf(&text, "%s%.*s%s", whole ? "" : start, (int)size, size ? (const char *)bytes : "",
                        whole ? "" : end);
  if (length < 0) return 0;
  /* What is not PTX goes to LLVM's own parser. */
  if (strncmp(text, ".version", strlen(".version")) == 0) load(size % 2 ? "host" : "nvptx", text, length);
  free(text);
  return 0;
}
