/* CUDA C++ to LLVM bitcode with clang, or else to PTX with nvcc. */
#ifndef KFUSE_TOOLS_CC_H
#define KFUSE_TOOLS_CC_H

#include <kfuse/module.h>

typedef struct cc_options {
  const char *const *folders; /* of headers */
  const char *const *macros;  /* "NAME" or "NAME=VALUE", each of one line */
  size_t folder_count, macro_count;
  unsigned compute_capability; /* the oldest GPU that the result runs on */
  const char *standard;        /* "c++20", or NULL */
  bool fast_math;
  bool text; /* textual IR instead of bitcode */
} cc_options;

/* The caller frees `image`. Fails with KF_NOT_FOUND only if there is no clang. */
KF_MUST_USE kf_status cc_compile(const char *path, const cc_options *options, void **image, size_t *size);

/* As kf_module_load_file, but compiles a .cu file first, with NVRTC if there is no clang. */
KF_MUST_USE kf_status cc_load_module(kf_device *device, const char *path, kf_module **module);

#endif
