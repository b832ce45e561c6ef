/* Runs kernels that g++ built with host_cuda.cuh. It shares nothing with kfuse's host device. */
#ifndef KFUSE_TEST_EMULATOR_H
#define KFUSE_TEST_EMULATOR_H

#include <kfuse/launch.h>

typedef struct emulated_kernel {
  void (*run)(void **arguments);
  bool cooperates; /* it has barriers or shuffles */
} emulated_kernel;

/* All the memory that kernels may store to, with a flag for each byte that they have. */
typedef struct emulated_memory {
  char *bytes;
  bool *written;
  size_t size;
} emulated_memory;

void emulator_launch(const emulated_kernel *kernel, kf_range range, void **arguments, emulated_memory memory);

/* For the kernels. */
void emulator_note_write(const void *address, size_t size);
void emulator_barrier(void);
uint64_t emulator_shuffle(uint64_t bits, unsigned lane);

#endif
