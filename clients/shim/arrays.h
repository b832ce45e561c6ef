/* The program's plain device allocations: the memory that the host cannot see. All under the shim's lock. */
#ifndef KFUSE_SHIM_ARRAYS_H
#define KFUSE_SHIM_ARRAYS_H

#include "application/catalog.h"

typedef struct array {
  CUdeviceptr base;
  size_t size;
  CUcontext context;
  bool is_pooled;     /* from cuMemAllocAsync, and not yet freed */
  bool is_registered; /* with kfuse */
} array;

/* An array that finds no memory here counts as one that the host can see. */
void arrays_add(array added);
void arrays_remove(CUdeviceptr base);
void arrays_clear(void);
/* The array that starts at `base`, or NULL. */
array *arrays_find(CUdeviceptr base);
/* Whether the bytes lie within one array of the held context. kfuse then knows its extent. */
bool arrays_use(CUdeviceptr address, size_t size);

#endif
