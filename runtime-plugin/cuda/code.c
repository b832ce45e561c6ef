/* Loading PTX. A kfp_code is a CUmodule, and a kfp_function a CUfunction.
 *
 * Machine code is left to the driver's own cache. cuLinkComplete would hand it out for kfuse to keep, but
 * compiles it as relocatable, which takes more registers and runs slower. */
#include "driver.h"

/* Options that make the driver's compiler say why it failed. */
typedef struct jit_log {
  CUjit_option options[2];
  void *values[2];
  char text[4096];
} jit_log;

static void start_log(jit_log *log) {
  *log = (jit_log){.options = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES},
                   .values = {log->text, (void *)(sizeof log->text - 1)}};
}

static kf_status with_log(kf_status status, const jit_log *log) {
  return *log->text ? kf_annotate(status, "%s", log->text) : status;
}

static kf_status code_load(kfp_device *device, const void *bytes, size_t size, kfp_code **code) {
  (void)size;
  ENTER(device);
  BESIDE_CAPTURES;
  jit_log log;
  start_log(&log);
  CUmodule module;
  KF_TRY(with_log(CUDA(cuModuleLoadDataEx, &module, bytes, KF_COUNT(log.options), log.options, log.values),
                  &log));
  *code = (kfp_code *)module;
  return KF_OK;
}

static void code_unload(kfp_device *device, kfp_code *code) {
  GUARD(device);
  BESIDE_CAPTURES;
  cuda.cuModuleUnload((CUmodule)code);
}

/* A GPU aligns a parameter within its constant bank, where the block starts at an offset of its own. */
static kf_status find_parameters(CUfunction function, uint32_t *offsets, uint32_t count) {
  if (!cuda.parameter_info)
    return kf_fail(KF_UNSUPPORTED,
                   "a parameter that is aligned to more than 16 bytes needs a driver for CUDA 12.4");
  for (uint32_t i = 0; i < count; i++) {
    size_t offset, size;
    KF_TRY(driver_status(cuda.parameter_info(function, i, &offset, &size), "cuFuncGetParamInfo"));
    offsets[i] = offset;
  }
  return KF_OK;
}

static kf_status code_function(kfp_device *device, kfp_code *code, const char *symbol,
                               kfp_function **function, kfp_resources *resources) {
  ENTER(device);
  BESIDE_CAPTURES;
  CUfunction found;
  KF_TRY(CUDA(cuModuleGetFunction, &found, (CUmodule)code, symbol));
  KF_TRY(CUDA(cuFuncGetAttribute, (int *)&resources->registers, CU_FUNC_ATTRIBUTE_NUM_REGS, found));
  KF_TRY(CUDA(cuFuncGetAttribute, (int *)&resources->local_bytes, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, found));
  KF_TRY(CUDA(cuFuncGetAttribute, (int *)&resources->max_threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
              found));
  if (resources->parameter_offsets)
    KF_TRY(find_parameters(found, resources->parameter_offsets, resources->parameter_count));
  *function = (kfp_function *)found;
  return KF_OK;
}

static kf_status code_variable(kfp_device *device, kfp_code *code, const char *symbol, void **pointer,
                               size_t *size) {
  ENTER(device);
  CUdeviceptr address;
  KF_TRY(CUDA(cuModuleGetGlobal, &address, size, (CUmodule)code, symbol));
  *pointer = (void *)address;
  return KF_OK;
}

void add_code_functions(kf_plugin *table) {
  table->code_load = code_load;
  table->code_unload = code_unload;
  table->code_function = code_function;
  table->code_variable = code_variable;
}
