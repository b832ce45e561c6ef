/* clang's bitcode keeps more of what analysis needs than PTX does, so clang goes first. But CUDA C++ is
 * whatever nvcc accepts. nvcc takes over if clang refuses a source, or makes bitcode that kfuse cannot load.
 */
#include "cc.h"

#include "cc_compilers.h"
#include "jit.h"
#include "support/file.h"
#include "support/status.h"
#include "support/toolkit.h"
#include <errno.h>
#include <kfuse/source.h>
#include <string.h>

static kf_status check_loads(const void *image, size_t size, unsigned compute_capability) {
  kf_device_info gpu = KFJIT_MODEL_GPU;
  if (gpu.compute_capability < compute_capability) gpu.compute_capability = compute_capability;
  kfjit *jit;
  kfjit_module *module;
  KF_TRY(kfjit_create(&gpu, &jit));
  kf_status status = kfjit_module_load(jit, image, size, &module);
  if (!status) kfjit_module_destroy(module);
  kfjit_destroy(jit);
  return status;
}

static void note_fallback(const char *path, const char *log) {
  const char *error = strstr(log, "error: "), *why = error ? error + strlen("error: ") : log;
  fprintf(stderr, "kfuse: nvcc compiled %s, to PTX. With clang: %.*s\n", path, (int)strcspn(why, "\n"), why);
}

kf_status cc_compile(const char *path, const cc_options *options, void **image, size_t *size) {
  if (access(path, R_OK)) return kf_fail(KF_INVALID_ARGUMENT, "cannot read %s: %s", path, strerror(errno));
  *image = NULL;
  kf_status refusal = cc_run_clang(path, options, image, size);
  if (!refusal && kf_cuda_toolkit()) refusal = check_loads(*image, *size, options->compute_capability);
  if (!refusal || (!*image && kf_status_code(refusal) != KF_INVALID_MODULE)) return refusal;
  free(*image);
  *image = NULL;
  kf_status status = cc_run_nvcc(path, options, image, size);
  if (kf_status_code(status) == KF_NOT_FOUND) {
    kf_status_free(status);
    return refusal;
  }
  if (!status) note_fallback(path, kf_status_message(refusal));
  kf_status both =
      status ? kf_fail(KF_INVALID_MODULE, "%s\n%s", kf_status_message(refusal), kf_status_message(status))
             : KF_OK;
  kf_status_free(refusal);
  kf_status_free(status);
  return both;
}

static kf_status load_with_nvrtc(kf_device *device, const char *path, kf_module **module) {
  char *text;
  size_t size;
  KF_TRY(kf_read_file(path, INT32_MAX, &text, &size));
  kf_status status = kf_module_compile(device, &(kf_source){.text = text, .name = path}, module, NULL);
  free(text);
  return status;
}

kf_status cc_load_module(kf_device *device, const char *path, kf_module **module) {
  const char *extension = strrchr(path, '.');
  if (!extension || strcmp(extension, ".cu") != 0) return kf_module_load_file(device, path, module);
  cc_options options = {.compute_capability =
                            kf_source_capability(kf_device_get_info(device)->compute_capability)};
  void *image = NULL;
  size_t size = 0;
  kf_status status = cc_compile(path, &options, &image, &size);
  if (kf_status_code(status) == KF_NOT_FOUND) {
    kf_status other = load_with_nvrtc(device, path, module);
    if (kf_status_code(other) == KF_NOT_FOUND) other = kf_annotate(other, "%s", kf_status_message(status));
    kf_status_free(status);
    return other;
  }
  if (!status) status = kf_annotate(kf_module_load(device, image, size, module), "%s", path);
  free(image);
  return status;
}
