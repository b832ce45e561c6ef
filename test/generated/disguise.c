/* A plugin that passes everything on to another, but leads the planner where small tests otherwise never go.
 *
 *   DISGUISE_PLUGIN      the other plugin's file
 *   DISGUISE_PROCESSORS  if not 0, the device claims to be a GPU with so many
 *   DISGUISE_SPILLS      the percentage of fused kernels that it claims to spill
 *
 * Whether a kernel spills follows from its code, so a program gets the same plan whatever ran before it. */
#include "fusion.h"
#include <dlfcn.h>
#include <err.h>
#include <kfuse/plugin.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

enum { SPILLED_BYTES = 1024 };

extern _Atomic unsigned disguise_spills; /* counted for the runner */
static const kf_plugin *inner;
static _Thread_local uint64_t last_loaded; /* the hash of the code */

static unsigned long setting(const char *name) { return strtoul(getenv(name), NULL, 10); }

static kf_status describe(uint32_t ordinal, kf_device_info *info) {
  kf_status status = inner->describe(ordinal, info);
  uint32_t processors = setting("DISGUISE_PROCESSORS");
  if (status || !processors) return status;
  info->cache_bytes = info->cache_bytes * processors / info->processors;
  info->bytes_per_second *= (double)processors / info->processors;
  info->processors = processors;
  info->slow_barriers = false;
  return KF_OK;
}

static kf_status code_load(kfp_device *device, const void *bytes, size_t size, kfp_code **code) {
  last_loaded = XXH3_64bits(bytes, size);
  return inner->code_load(device, bytes, size, code);
}

static kf_status code_function(kfp_device *device, kfp_code *code, const char *symbol,
                               kfp_function **function, kfp_resources *resources) {
  kf_status status = inner->code_function(device, code, symbol, function, resources);
  if (strcmp(symbol, KFJIT_FUSED_SYMBOL) == 0 && last_loaded % 100 < setting("DISGUISE_SPILLS"))
    resources->local_bytes = SPILLED_BYTES, disguise_spills++;
  return status;
}

const kf_plugin *kf_plugin_table(void) {
  static kf_plugin table;
  void *library = dlopen(getenv("DISGUISE_PLUGIN"), RTLD_NOW);
  __typeof__(kf_plugin_table) *inner_table = library ? dlsym(library, "kf_plugin_table") : NULL;
  if (!inner_table) errx(EXIT_FAILURE, "%s", dlerror());
  table = *(inner = inner_table());
  table.describe = describe, table.code_load = code_load, table.code_function = code_function;
  /* Without pools, no plan is timed, and so none is dropped for being slow on the real device. */
  table.pool_allocate = NULL, table.pool_release = NULL, table.pool_trim = NULL;
  return &table;
}
