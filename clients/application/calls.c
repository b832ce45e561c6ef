#include "calls.h"

#include <dlfcn.h>
#include <pthread.h>

application_calls calls;
static const char *missing;

static void load(void) {
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
#define QUOTE(name) #name
#define LOAD_FUNCTION(name)                                                                                  \
  if (!(calls.name = dlsym(library, QUOTE(name)))) missing = #name;
  APPLICATION_FUNCTIONS(LOAD_FUNCTION)
}

kf_status calls_start(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  KF_TRY(driver_start());
  pthread_once(&once, load);
  if (!missing) return KF_OK;
  return kf_fail(KF_UNSUPPORTED, "the NVIDIA driver lacks %s, so it is older than CUDA 12.4", missing);
}
