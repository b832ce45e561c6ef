/* Whether a launch may be held, and whether a wait for it may be put off. All under the shim's lock. */
#ifndef KFUSE_SHIM_RISKS_H
#define KFUSE_SHIM_RISKS_H

#include "application/catalog.h"

/* Each is a clause, or NULL. */
typedef struct risks {
  const char *stays;      /* why the driver must get the launch itself */
  const char *keeps_wait; /* why the next wait must really wait for it */
  bool yields_to_proof;   /* unless the launch is proved not to fail */
} risks;

/* `given` has a CUfunction. If the launch is not to stay, it must be run. */
risks risks_of(known_kernel known, const CUDA_KERNEL_NODE_PARAMS *given);
/* For when the program has changed what the driver accepts. */
void risks_forget_shapes(void);
/* For when kernels are unloaded, or the context ends. */
void risks_forget_all(void);

#endif
