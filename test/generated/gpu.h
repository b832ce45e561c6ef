/* The arena of a GPU, and nvcc's build of the kernels, both through the driver alone. */
#ifndef KFUSE_TEST_GENERATED_GPU_H
#define KFUSE_TEST_GENERATED_GPU_H

#include "arena.h"

/* Keeps the first GPU's primary context current, which therefore outlives each kf_device. */
arena gpu_open(void);
/* Replaces the machine code that gpu_launch runs, and returns its CUmodule. */
void *gpu_load(const char *path);
void gpu_launch(const char *kernel, kf_range range, void **arguments);
void gpu_wait(void);

#endif
