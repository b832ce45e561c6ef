/* The parts of the host target. */
#ifndef KFUSE_JIT_TARGET_HOST_H
#define KFUSE_JIT_TARGET_HOST_H

#include "frontend/frontend.h"
#include "target/host/abi.h"

typedef struct host_function {
  ir_builder *e;
  LLVMValueRef function;
  bool kernel;
  LLVMValueRef thread; /* its kfhost_thread */
  LLVMValueRef shared; /* the start of its block's shared memory */
  value_list waits;    /* the calls of kfhost_wait */
} host_function;

/* Stops the thread at the builder's position, with the reason that printf would make. */
KF_PRINTF(2) void host_build_failure(ir_builder *e, const char *format, ...);
/* Replaces what only a GPU has, and guards what would kill the process on a CPU. */
void host_lower_instructions(host_function *f);
/* Makes a kernel suspend after each of its waits, and returns the function that resumes it. */
LLVMValueRef host_make_coroutine(host_function *f);

#endif
