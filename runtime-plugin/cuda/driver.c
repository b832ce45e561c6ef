#include "driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

enum { OLDEST_DRIVER = 12000 };

driver cuda;
static char load_problem[256];

static void *find_symbol(void *library, const char *name) {
  void *symbol = dlsym(library, name);
  if (!symbol && !*load_problem)
    (void)snprintf(load_problem, sizeof load_problem, "it lacks %s, so it is older than CUDA 12.0", name);
  return symbol;
}

static void load(void) {
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library) {
    (void)snprintf(load_problem, sizeof load_problem, "%s", dlerror());
    return;
  }
#define QUOTE(name) #name
#define LOAD_FUNCTION(name) cuda.name = find_symbol(library, QUOTE(name));
  DRIVER_FUNCTIONS(LOAD_FUNCTION)
  cuda.add_special_edges = dlsym(library, "cuGraphAddDependencies_v2");
  cuda.parameter_info = dlsym(library, "cuFuncGetParamInfo");
  cuda.event_elapsed_time = find_symbol(library, "cuEventElapsedTime");
}

kf_status driver_start(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, load);
  if (*load_problem) return kf_fail(KF_NOT_FOUND, "the NVIDIA driver cannot be used: %s", load_problem);
  int version;
  KF_TRY(CUDA(cuDriverGetVersion, &version));
  if (version < OLDEST_DRIVER)
    return kf_fail(KF_UNSUPPORTED, "the NVIDIA driver is for CUDA %d.%d, but kfuse needs 12.0 or later",
                   version / 1000, version % 1000 / 10);
  return CUDA(cuInit, 0);
}

static kf_code code_of(CUresult result) {
  switch (result) {
  case CUDA_ERROR_OUT_OF_MEMORY: return KF_OUT_OF_MEMORY;
  case CUDA_ERROR_NO_DEVICE:
  case CUDA_ERROR_NOT_FOUND: return KF_NOT_FOUND;
  case CUDA_ERROR_NOT_SUPPORTED: return KF_UNSUPPORTED;
  case CUDA_ERROR_INVALID_IMAGE:
  case CUDA_ERROR_INVALID_PTX:
  case CUDA_ERROR_NO_BINARY_FOR_GPU:
  case CUDA_ERROR_UNSUPPORTED_PTX_VERSION: return KF_INVALID_MODULE;
  default: return KF_DEVICE_ERROR;
  }
}

kf_status driver_error(CUresult result, const char *function) {
  const char *name = NULL, *meaning = NULL;
  cuda.cuGetErrorName(result, &name);
  cuda.cuGetErrorString(result, &meaning);
  /* cuInit has succeeded before any other call, so only a fork leaves the driver like this. */
  const char *hint = result == CUDA_ERROR_NOT_INITIALIZED ? "; CUDA cannot be used in a forked child" : "";
  return kf_fail_driver(code_of(result), (int)result, "%s failed with %s (%s)%s", function,
                        name ? name : "an unknown error", meaning ? meaning : "no description", hint);
}
