#include "context.h"

#include "support/status.h"
#include "target/target.h"
#include <llvm-c/Analysis.h>
#include <llvm-c/Core.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <stdlib.h>
#include <string.h>

static const kfjit_target *const targets[] = {&kfjit_nvptx_target, &kfjit_host_target};

static void initialize_llvm(void) {
  for (size_t i = 0; i < KF_COUNT(targets); i++) targets[i]->initialize();
}

void kfjit_initialize_targets(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, initialize_llvm);
}

/* Without a handler, LLVM prints the error and exits. */
static void keep_diagnostic(LLVMDiagnosticInfoRef info, void *context) {
  kfjit *jit = context;
  if (LLVMGetDiagInfoSeverity(info) == LLVMDSError && !jit->diagnostic)
    jit->diagnostic = LLVMGetDiagInfoDescription(info);
}

kf_status kfjit_take_diagnostic(kfjit *jit, kf_code code) {
  if (!jit->diagnostic) return KF_OK;
  kf_status status = kf_fail(code, "%s", jit->diagnostic);
  LLVMDisposeMessage(jit->diagnostic);
  jit->diagnostic = NULL;
  return status;
}

kf_status kfjit_status_of(LLVMErrorRef error) {
  if (!error) return KF_OK;
  char *message = LLVMGetErrorMessage(error);
  kf_status status = kf_fail(KF_INTERNAL, "%s", message);
  LLVMDisposeErrorMessage(message);
  return status;
}

kf_status kfjit_create(const kf_device_info *device, kfjit **result) {
  kfjit_initialize_targets();
  const kfjit_target *target = NULL;
  for (size_t i = 0; i < KF_COUNT(targets); i++)
    if (!strcmp(targets[i]->name, device->target)) target = targets[i];
  if (!target) return kf_fail(KF_UNSUPPORTED, "the compiler has no target \"%s\"", device->target);

  kfjit *jit = calloc(1, sizeof *jit);
  if (!jit) return kf_out_of_memory();
  pthread_mutex_init(&jit->lock, NULL);
  jit->device = *device;
  jit->target = target;
  jit->overlaps_launches = target->overlaps_launches && target->overlaps_launches(device);
  jit->llvm = LLVMContextCreate();
  /* Bitcode lists every scope that its context knows, and the back end would add these at its first use.
   * Equal kernels would then hash differently before and after that. */
  static const char *const scopes[] = {"block", "cluster", "device"};
  for (size_t i = 0; i < KF_COUNT(scopes); i++) LLVMGetSyncScopeID(jit->llvm, scopes[i], strlen(scopes[i]));
  LLVMContextSetDiagnosticHandler(jit->llvm, keep_diagnostic, jit);
  kf_status status = kfjit_nvptx_target.create_machine(device, &jit->nvptx);
  if (!status) status = target->create_machine(device, &jit->machine);
  if (status)
    kfjit_destroy(jit);
  else
    *result = jit;
  return status;
}

void kfjit_destroy(kfjit *jit) {
  if (!jit) return;
  if (jit->machine) LLVMDisposeTargetMachine(jit->machine);
  if (jit->nvptx) LLVMDisposeTargetMachine(jit->nvptx);
  LLVMContextDispose(jit->llvm);
  LLVMDisposeMessage(jit->diagnostic);
  pthread_mutex_destroy(&jit->lock);
  free(jit);
}

kf_status kfjit_run(kfjit *jit, scope_task *task, void *context) {
  pthread_mutex_lock(&jit->lock);
  kf_status status = scope_run(task, context);
  pthread_mutex_unlock(&jit->lock);
  return status;
}

LLVMModuleRef kfjit_new_ir(kfjit *jit, const char *name) {
  LLVMModuleRef ir = LLVMModuleCreateWithNameInContext(name, jit->llvm);
  kfjit_retarget(ir, jit->nvptx);
  return ir;
}

kf_status kfjit_run_passes_for(LLVMTargetMachineRef machine, LLVMModuleRef ir, const char *pipeline) {
  LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
  kf_status status = kfjit_status_of(LLVMRunPasses(ir, pipeline, machine, options));
  LLVMDisposePassBuilderOptions(options);
  return status;
}

kf_status kfjit_run_passes(kfjit *jit, LLVMModuleRef ir, const char *pipeline) {
  return kfjit_run_passes_for(jit->nvptx, ir, pipeline);
}

kf_status kfjit_verify(LLVMModuleRef ir) {
  char *message = NULL;
  kf_status status = KF_OK;
  if (LLVMVerifyModule(ir, LLVMReturnStatusAction, &message))
    status = kf_fail(KF_INVALID_MODULE, "invalid IR: %.1000s", message);
  LLVMDisposeMessage(message);
  return status;
}
