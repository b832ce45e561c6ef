/* A compiler target turns NVPTX IR into code that one runtime plugin loads. */
#ifndef KFUSE_JIT_TARGET_H
#define KFUSE_JIT_TARGET_H

#include "context.h"

typedef struct kfjit_target {
  const char *name;
  bool runs_ptx;            /* so that what kfuse cannot model may pass through as text */
  void (*initialize)(void); /* once in a process */
  /* Opening a device waits for this, which comes before `initialize`. */
  kf_status (*choose_processor)(const kf_device_info *device, kfjit_processor *processor);
  /* Whether a kernel can start before the one before it ends. May be NULL. */
  bool (*overlaps_launches)(const kf_device_info *device);
  /* For unfused kernels, which loading has only simplified. */
  kf_status (*optimize)(kfjit *jit, LLVMModuleRef ir);
  /* Takes optimized NVPTX IR, which it may change, and contracts no floating-point operations. */
  kf_status (*lower)(kfjit *jit, LLVMModuleRef ir, kfjit_code *code);
} kfjit_target;

extern const kfjit_target kfjit_nvptx_target, kfjit_host_target;

/* For targets to build on. */

void kfjit_initialize_targets(void);
KF_MUST_USE kf_status kfjit_name_processor(const char *triple, const char *name, const char *features,
                                           LLVMCodeGenOptLevel level, kfjit_processor *processor);
/* The scope owns it. */
LLVMTargetMachineRef kfjit_create_machine(const kfjit_processor *processor);
/* Gives `ir` the machine's triple and data layout. */
void kfjit_retarget(LLVMModuleRef ir, LLVMTargetMachineRef machine);
KF_MUST_USE kf_status kfjit_run_passes_for(LLVMTargetMachineRef machine, LLVMModuleRef ir,
                                           const char *pipeline);
/* For optimized IR. */
KF_MUST_USE kf_status kfjit_unroll_short_loops(kfjit *jit, LLVMModuleRef ir);
/* The type in PTX of an atomic addition of vectors that the device has an instruction for, or NULL. */
const char *kfjit_packed_atomic(const kfjit *jit, LLVMValueRef atomic);
void kfjit_lower_packed_atomics(const kfjit *jit, LLVMModuleRef ir);
/* Replaces the text, and frees it if that fails. */
KF_MUST_USE kf_status kfjit_avoid_ptxas_faults(kfjit_code *ptx);
/* A zero byte, not counted in the size, follows the code. */
KF_MUST_USE kf_status kfjit_emit(kfjit *jit, LLVMModuleRef ir, LLVMCodeGenFileType type, kfjit_code *code);

#endif
