/* What a kernel's machine code says about it. */
#ifndef KFUSE_RUNTIME_CACHE_CUBIN_H
#define KFUSE_RUNTIME_CACHE_CUBIN_H

#include "fusion.h"

/* For a cubin with one kernel. False if it does not state them. */
bool cubin_resources(const void *cubin, size_t size, kfjit_resources *resources);

#endif
