/* Tells the formats apart, and reads those that LLVM can. */
#include "frontend/frontend.h"
#include "target/target.h"
#include <ctype.h>
#include <llvm-c/DebugInfo.h>
#include <llvm-c/IRReader.h>
#include <string.h>

static kf_status check_triple(LLVMModuleRef ir) {
  const char *triple = LLVMGetTarget(ir);
  if (ir_skip(triple, "nvptx64-")) return KF_OK;
  return kf_fail(KF_INVALID_MODULE, "the target triple is \"%s\", and kernels need nvptx64-nvidia-cuda",
                 triple);
}

static kf_status read_ir(kfjit *jit, const char *image, size_t size, LLVMModuleRef *ir) {
  LLVMMemoryBufferRef buffer = LLVMCreateMemoryBufferWithMemoryRangeCopy(image, size, "module");
  char *message = NULL;
  bool failed = LLVMParseIRInContext2(jit->llvm, buffer, ir, &message);
  LLVMDisposeMemoryBuffer(buffer);
  if (failed) {
    kf_status status = kf_fail(KF_INVALID_MODULE, "not readable as bitcode, LLVM IR or PTX: %.500s", message);
    LLVMDisposeMessage(message);
    return status;
  }
  LLVMStripModuleDebugInfo(*ir);
  KF_TRY(check_triple(*ir));
  KF_TRY(kfjit_verify(*ir));
  kfjit_retarget(*ir, jit->nvptx);
  return KF_OK;
}

static bool starts_with(const char *image, size_t size, const char *start) {
  return size >= strlen(start) && memcmp(image, start, strlen(start)) == 0;
}

static bool is_ptx(const char *image, const char *end) {
  while (image && image < end) {
    if (isspace((unsigned char)*image))
      image++;
    else if (starts_with(image, end - image, "//"))
      image = memchr(image, '\n', end - image);
    else if (starts_with(image, end - image, "/*"))
      image = memmem(image, end - image, "*/", 2), image = image ? image + 2 : NULL;
    else
      return starts_with(image, end - image, ".version");
  }
  return false;
}

kf_status kfjit_read_module(kfjit *jit, const char *image, size_t size, LLVMModuleRef *ir) {
  if (!size) return kf_fail(KF_INVALID_MODULE, "the module is empty");
  if (starts_with(image, size, "\177ELF") || starts_with(image, size, "\x50\xED\x55\xBA"))
    return kf_fail(KF_INVALID_MODULE,
                   "this is a cubin, fatbin or object file; kfuse needs PTX (nvcc -ptx) or bitcode");
  return is_ptx(image, image + size) ? kfjit_read_ptx(jit, image, size, ir) : read_ir(jit, image, size, ir);
}
