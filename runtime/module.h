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
  pthread_mutex_t lock;      /* for binding and reading kernels */
  kfjit_module *jit;
  kfp_code *code;
  kfp_code *adopted;    /* the application's, which leaves no need for the other two */
  kfp_code *own;        /* from the module's own text, once something has needed it */
  bool users_variables; /* they are in `own`, and not in `code` */
  size_t kernel_count;
  kf_kernel *kernels;

  /* A module that was adopted lazily has these, and no `jit` or `kernels`. */
  shared_text *source;
  LIST(lazy_kernel) lazy_kernels;
};

typedef struct module_parts {
  kfjit_module *jit; /* with its hazards */
  kfjit_key key;     /* of the image */
  kfjit_code code;   /* its unfused code, if that is at hand */
  kfp_code *adopted;
} module_parts;

/* Takes `parts.jit`, even if it fails. */
KF_MUST_USE kf_status module_create(kf_device *device, module_parts parts, kf_module **module);
void module_release(kf_module *module);
/* These two need the module's lock. The first finds the code that the user built, or that of kfuse. */
KF_MUST_USE kf_status module_code(kf_module *module, bool users, kfp_code **code);
KF_MUST_USE kf_status module_variable(kf_module *module, const char *symbol, void **pointer, size_t *size);

/* In lazy.c. These two succeed with no module while the reading goes on, unless `waits` is set. */
KF_MUST_USE kf_status lazy_kernel_advance(lazy_kernel *entry, kf_device *device, shared_text *text,
                                          const char *symbol, kfp_code *native, bool waits);
KF_MUST_USE kf_status lazy_find(kf_module *module, const char *symbol, bool waits, kf_module **holder);
void lazy_kernel_clear(lazy_kernel *entry);

/* In kernel.c. */
KF_MUST_USE kf_status kernel_describe(kf_kernel *kernel, kf_module *module, const kfjit_kernel *jit);
void kernel_clear(kf_kernel *kernel);

#endif
