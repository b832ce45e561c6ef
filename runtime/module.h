#ifndef KFUSE_RUNTIME_MODULE_H
#define KFUSE_RUNTIME_MODULE_H

#include "device.h"

struct kf_kernel {
  kf_module *module;
  const kfjit_kernel *jit;
  kf_layout layout;
  kfp_function *function; /* NULL until kf_module_kernel first finds it */
  uint32_t alignment;     /* to which the end of a packed parameter block may be padded */
  uint64_t *variables;    /* by field: the address of each KFJIT_VARIABLE */
};

struct kf_module {
  resource resource;
  kf_device *device;
  _Atomic size_t references; /* the user's, and those of kept recordings */
  pthread_mutex_t lock;      /* for binding kernels */
  kfjit_module *jit;
  kfp_code *code;
  kfp_code *adopted;    /* the application's */
  kfp_code *own;        /* from the module's own text, once something has needed it */
  bool users_variables; /* they are in one of those two, and not in `code` */
  size_t kernel_count;
  kf_kernel *kernels;
};

void module_release(kf_module *module);
/* These two need the module's lock. The first finds the code that the user built, or that of kfuse. */
KF_MUST_USE kf_status module_code(kf_module *module, bool users, kfp_code **code);
KF_MUST_USE kf_status module_variable(kf_module *module, const char *symbol, void **pointer, size_t *size);

/* In kernel.c. */
KF_MUST_USE kf_status kernel_describe(kf_kernel *kernel, kf_module *module, const kfjit_kernel *jit);
void kernel_clear(kf_kernel *kernel);

#endif
