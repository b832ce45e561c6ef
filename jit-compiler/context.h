/* The state that every part of the JIT shares. Entry points hold `lock`; nothing below them takes it. */
#ifndef KFUSE_JIT_CONTEXT_H
#define KFUSE_JIT_CONTEXT_H

#include "jit.h"
#include "scope.h"
#include <llvm-c/Error.h>
#include <llvm-c/TargetMachine.h>
#include <pthread.h>

struct kfjit {
  pthread_mutex_t lock;
  kf_device_info device;
  LLVMContextRef llvm;        /* holds every module */
  LLVMTargetMachineRef nvptx; /* guides the optimizer for all targets, so that they run the same IR */
  const struct kfjit_target *target;
  LLVMTargetMachineRef machine; /* the target's own */
  bool overlaps_launches;       /* as the target says */
  uint64_t library_hash;        /* of libdevice, if the module being loaded has needed it */
  char *diagnostic;             /* the first error that LLVM has reported and nobody has taken */
};

/* Runs an entry point's work, in a scope and with the lock. */
KF_MUST_USE kf_status kfjit_run(kfjit *jit, scope_task *task, void *context);

/* The error that LLVM reported since the last call, if any. */
KF_MUST_USE kf_status kfjit_take_diagnostic(kfjit *jit, kf_code code);
/* Takes `error`, which may be NULL. */
KF_MUST_USE kf_status kfjit_status_of(LLVMErrorRef error);

/* An empty module with the NVPTX triple and data layout. */
LLVMModuleRef kfjit_new_ir(kfjit *jit, const char *name);
/* Runs a pipeline in the syntax of `opt -passes`. */
KF_MUST_USE kf_status kfjit_run_passes(kfjit *jit, LLVMModuleRef ir, const char *pipeline);
KF_MUST_USE kf_status kfjit_verify(LLVMModuleRef ir);

#endif
