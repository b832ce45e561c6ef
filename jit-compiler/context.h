/* What every part of the JIT shares. Runs of the compiler have nothing in common that changes, so they need
 * no lock: each gets a copy of the kfjit, with an LLVM context of its own. */
#ifndef KFUSE_JIT_CONTEXT_H
#define KFUSE_JIT_CONTEXT_H

#include "jit.h"
#include "scope.h"
#include <llvm-c/Error.h>
#include <llvm-c/TargetMachine.h>

/* What LLVM generates code for. */
typedef struct kfjit_processor {
  char *triple, *name, *features; /* from malloc */
  LLVMCodeGenOptLevel level;
} kfjit_processor;

struct kfjit {
  kf_device_info device;
  const struct kfjit_target *target;
  kfjit_processor gpu, processor; /* for `nvptx` and `machine` */
  bool overlaps_launches;         /* as the target says */

  /* Only in a run's copy. */
  LLVMContextRef llvm;          /* owns every module of the run */
  LLVMTargetMachineRef nvptx;   /* guides the optimizer for all targets, so that they run the same IR */
  LLVMTargetMachineRef machine; /* the target's own */
  uint64_t library_hash;        /* of libdevice, if the module being loaded has needed it */
  char *diagnostic;             /* the first error that LLVM has reported and nobody has taken */
};

typedef void kfjit_task(kfjit *jit, void *context);
/* Runs an entry point's work in a new scope, and gives it the run's copy of `shared`. */
KF_MUST_USE kf_status kfjit_run(const kfjit *shared, kfjit_task *task, void *context);
/* The copy of the run that this thread entered last. */
kfjit *kfjit_running(void);

/* The error that LLVM reported since the last call, if any. */
KF_MUST_USE kf_status kfjit_take_diagnostic(kfjit *jit, kf_code code);
/* Takes `error`, which may be NULL. */
KF_MUST_USE kf_status kfjit_status_of(LLVMErrorRef error);

/* An empty module with the NVPTX triple and data layout. */
LLVMModuleRef kfjit_new_ir(kfjit *jit, const char *name);
/* The bytes last until the scope begins to end. */
kfjit_code kfjit_write_bitcode(LLVMModuleRef ir);
LLVMModuleRef kfjit_parse_bitcode(kfjit *jit, kfjit_code bitcode);
/* Runs a pipeline in the syntax of `opt -passes`. */
KF_MUST_USE kf_status kfjit_run_passes(kfjit *jit, LLVMModuleRef ir, const char *pipeline);
KF_MUST_USE kf_status kfjit_verify(LLVMModuleRef ir);

#endif
