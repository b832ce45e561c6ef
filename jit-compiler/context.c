#include "context.h"

#include "support/status.h"
#include "target/target.h"
#include <llvm-c/Analysis.h>
#include <llvm-c/BitReader.h>
#include <llvm-c/BitWriter.h>
#include <llvm-c/Core.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <pthread.h>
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
  const kfjit_target *target = NULL;
  for (size_t i = 0; i < KF_COUNT(targets); i++)
    if (!strcmp(targets[i]->name, device->target)) target = targets[i];
  if (!target) return kf_fail(KF_UNSUPPORTED, "the compiler has no target \"%s\"", device->target);

  kfjit *jit = calloc(1, sizeof *jit);
  if (!jit) return kf_out_of_memory();
  jit->device = *device;
  jit->target = target;
  jit->overlaps_launches = target->overlaps_launches && target->overlaps_launches(device);
  kf_status status = kfjit_nvptx_target.choose_processor(device, &jit->gpu);
  if (!status) status = target->choose_processor(device, &jit->processor);
  if (status)
    kfjit_destroy(jit);
  else
    *result = jit;
  return status;
}

static void free_processor(const kfjit_processor *processor) {
  free(processor->triple);
  free(processor->name);
  free(processor->features);
}

void kfjit_destroy(kfjit *jit) {
  if (!jit) return;
  free_processor(&jit->gpu);
  free_processor(&jit->processor);
  free(jit);
}

typedef struct run {
  kfjit jit;
  kfjit_task *task;
  void *context;
} run;

static _Thread_local run *running;

kfjit *kfjit_running(void) { return &running->jit; }

static void perform(void *context) {
  run *it = context;
  kfjit *jit = &it->jit;
  LLVMContextSetDiagnosticHandler(jit->llvm, keep_diagnostic, jit);
  jit->machine = jit->nvptx = kfjit_create_machine(&jit->gpu);
  if (jit->target != &kfjit_nvptx_target) jit->machine = kfjit_create_machine(&jit->processor);
  it->task(jit, it->context);
}

kf_status kfjit_run(const kfjit *shared, kfjit_task *task, void *context) {
  kfjit_initialize_targets();
  run it = {.jit = {.device = shared->device,
                    .target = shared->target,
                    .gpu = shared->gpu,
                    .processor = shared->processor,
                    .overlaps_launches = shared->overlaps_launches,
                    .llvm = LLVMContextCreate()},
            .task = task,
            .context = context},
      *outer = running;
  running = &it;
  kf_status status = scope_run(perform, &it);
  running = outer;
  LLVMContextDispose(it.jit.llvm);
  LLVMDisposeMessage(it.jit.diagnostic);
  return status;
}

LLVMModuleRef kfjit_new_ir(kfjit *jit, const char *name) {
  LLVMModuleRef ir = LLVMModuleCreateWithNameInContext(name, jit->llvm);
  kfjit_retarget(ir, jit->nvptx);
  return ir;
}

static void dispose_buffer(void *buffer) { LLVMDisposeMemoryBuffer(buffer); }

kfjit_code kfjit_write_bitcode(LLVMModuleRef ir) {
  LLVMMemoryBufferRef buffer = LLVMWriteBitcodeToMemoryBuffer(ir);
  scope_defer(buffer, dispose_buffer);
  return (kfjit_code){.bytes = (void *)LLVMGetBufferStart(buffer), .size = LLVMGetBufferSize(buffer)};
}

LLVMModuleRef kfjit_parse_bitcode(kfjit *jit, kfjit_code bitcode) {
  LLVMMemoryBufferRef buffer = LLVMCreateMemoryBufferWithMemoryRange(bitcode.bytes, bitcode.size, "", false);
  LLVMModuleRef ir = NULL;
  LLVMParseBitcodeInContext2(jit->llvm, buffer, &ir);
  LLVMDisposeMemoryBuffer(buffer);
  require(kfjit_take_diagnostic(jit, KF_INTERNAL));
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
