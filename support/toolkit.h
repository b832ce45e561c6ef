/* Finding the CUDA toolkit. */
#ifndef KFUSE_SUPPORT_TOOLKIT_H
#define KFUSE_SUPPORT_TOOLKIT_H

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define KF_LIBDEVICE "nvvm/libdevice/libdevice.10.bc"
enum { KF_LONGEST_PATH = 4096 };

/* Its root folder, or NULL. If CUDA_HOME or CUDA_PATH is set, no other folder is tried. */
static inline const char *kf_cuda_toolkit(void) {
  const char *chosen = getenv("CUDA_HOME") ? getenv("CUDA_HOME") : getenv("CUDA_PATH");
  const char *usual[] = {"/usr/local/cuda", "/opt/cuda", "/usr/lib/cuda"};
  for (size_t i = 0; i < sizeof usual / sizeof *usual; i++) {
    const char *root = chosen ? chosen : usual[i];
    char path[KF_LONGEST_PATH];
    snprintf(path, sizeof path, "%s/" KF_LIBDEVICE, root);
    if (!access(path, R_OK)) return root;
  }
  return NULL;
}

/* Opens NAME.so.13 or NAME.so.12 in the toolkit, or returns NULL. */
static inline void *kf_open_toolkit_library(const char *name) {
  const char *toolkit = kf_cuda_toolkit();
  void *library = NULL;
  const char *folders[] = {"lib64", "lib", "targets/x86_64-linux/lib", "extras/CUPTI/lib64"};
  for (int version = 13; version >= 12 && toolkit; version--)
    for (size_t i = 0; i < sizeof folders / sizeof *folders && !library; i++) {
      char path[KF_LONGEST_PATH];
      snprintf(path, sizeof path, "%s/%s/%s.so.%d", toolkit, folders[i], name, version);
      library = dlopen(path, RTLD_NOW);
    }
  return library;
}

/* The architecture to compile source for, on a device. It only picks the features that the source may use, as
 * the JIT compiles for the device itself. */
static inline unsigned kf_source_capability(unsigned device) {
  return device >= 90 ? 90 : device >= 80 ? 80 : 75;
}

#endif
