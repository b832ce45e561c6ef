/* Turns PTX into machine code with the driver's own compiler, but not through the driver. */
#ifndef KFUSE_RUNTIME_CACHE_ASSEMBLER_H
#define KFUSE_RUNTIME_CACHE_ASSEMBLER_H

#include "jit.h"

/* Loads the compiler, once. False if the driver does not offer it. */
bool assembler_load(void);
/* The same, but false at once if the device takes no PTX. */
bool assembler_open(const kf_device *device);
bool is_machine_code(const kfjit_code *code);
/* After assembler_open. Fails with KF_INVALID_STATE soon after `cancelled` is set or the process starts to
 * exit. `cancelled` may be NULL. The caller frees the cubin's bytes. */
KF_MUST_USE kf_status assemble(const kf_device *device, const kfjit_code *ptx, const _Atomic bool *cancelled,
                               kfjit_code *cubin);

#endif
