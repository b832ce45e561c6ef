/* The use of LLVM's back ends that all targets share. */
#include "support/status.h"
#include "target/target.h"
#include <llvm-c/Core.h>
#include <stdlib.h>
#include <string.h>

kf_status kfjit_name_processor(const char *triple, const char *name, const char *features,
                               LLVMCodeGenOptLevel level, kfjit_processor *processor) {
  *processor = (kfjit_processor){
      .triple = strdup(triple), .name = strdup(name), .features = strdup(features), .level = level};
  return processor->triple && processor->name && processor->features ? KF_OK : kf_out_of_memory();
}

static void dispose_machine(void *machine) { LLVMDisposeTargetMachine(machine); }

LLVMTargetMachineRef kfjit_create_machine(const kfjit_processor *processor) {
  LLVMTargetRef target;
  char *message;
  if (LLVMGetTargetFromTriple(processor->triple, &target, &message)) {
    kf_status status = kf_fail(KF_UNSUPPORTED, "%s", message);
    LLVMDisposeMessage(message);
    require(status);
  }
  /* A variable may be larger than the 2 GiB that a CPU's relative addresses reach. */
  LLVMTargetMachineRef machine =
      LLVMCreateTargetMachine(target, processor->triple, processor->name, processor->features,
                              processor->level, LLVMRelocPIC, LLVMCodeModelLarge);
  scope_defer(machine, dispose_machine);
  return machine;
}

void kfjit_retarget(LLVMModuleRef ir, LLVMTargetMachineRef machine) {
  char *triple = LLVMGetTargetMachineTriple(machine);
  LLVMSetTarget(ir, triple);
  LLVMDisposeMessage(triple);
  LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(machine);
  LLVMSetModuleDataLayout(ir, layout);
  LLVMDisposeTargetData(layout);
}

kf_status kfjit_emit(kfjit *jit, LLVMModuleRef ir, LLVMCodeGenFileType type, kfjit_code *code) {
  /* The machine numbers nameless globals by address, and remembers those of earlier modules. */
  KF_TRY(kfjit_run_passes_for(jit->machine, ir, "name-anon-globals"));
  LLVMMemoryBufferRef buffer;
  if (LLVMTargetMachineEmitToMemoryBuffer(jit->machine, ir, type, &jit->diagnostic, &buffer))
    return kfjit_take_diagnostic(jit, KF_INTERNAL);
  kf_status status = kfjit_take_diagnostic(jit, KF_INVALID_MODULE);
  if (!status) {
    code->size = LLVMGetBufferSize(buffer);
    code->bytes = calloc(code->size + 1, 1);
    if (code->bytes)
      memcpy(code->bytes, LLVMGetBufferStart(buffer), code->size);
    else
      status = kf_out_of_memory();
  }
  LLVMDisposeMemoryBuffer(buffer);
  return status;
}
