/* The arena of the host device. A fault in it ends the process with a message that names the array. */
#ifndef KFUSE_TEST_GENERATED_HOST_H
#define KFUSE_TEST_GENERATED_HOST_H

#include "arena.h"

/* `arrays` are whichever are in the arena at the time of a fault. Kernels must run on one thread. */
arena host_open(const array_list *arrays);
/* Also checks, byte by byte, the next `stores` stores to a few pages that are only partly written. */
void host_trace(unsigned stores, unsigned *seed);

#endif
