/* A plugin that passes everything on to another, but leads the planner where small tests otherwise never go:
 * to the plans of a grid that fills its GPU many times over, and to those that follow a spill. */
#include "disguise.h"

#include "fusion.h"
#include <dlfcn.h>
#include <err.h>
#include <kfuse/plugin.h>
#include <stdlib.h>
#include <string.h>

enum { SPILLED_BYTES = 1024 };

static const kf_plugin *inner;

static kf_status describe(uint32_t ordinal, kf_device_info *info) {
  kf_status status = inner->describe(ordinal, info);
  uint32_t processors = disguise.processors;
  if (status) return status;
  info->cache_bytes = info->cache_bytes * processors / info->processors;
  info->bytes_per_second *= (double)processors / info->processors;
  info->processors = processors;
  info->slow_barriers = false;
  return KF_OK;
}

static kf_status code_function(kfp_device *device, kfp_code *code, const char *symbol,
                               kfp_function **function, kfp_resources *resources) {
  kf_status status = inner->code_function(device, code, symbol, function, resources);
  if (strcmp(symbol, KFJIT_FUSED_SYMBOL) == 0 && disguise.spills_left > 0)
    resources->local_bytes = SPILLED_BYTES, disguise.spills_left--;
  return status;
}

const kf_plugin *kf_plugin_table(void) {
  static kf_plugin table;
  void *library = dlopen(disguise.plugin, RTLD_NOW);
  __typeof__(kf_plugin_table) *inner_table = library ? dlsym(library, "kf_plugin_table") : NULL;
  if (!inner_table) errx(EXIT_FAILURE, "%s", dlerror());
  table = *(inner = inner_table());
  table.describe = describe, table.code_function = code_function;
  /* Without pools, no plan is timed, and so none is dropped for being slow on the real device. */
  table.pool_allocate = NULL, table.pool_release = NULL, table.pool_trim = NULL;
  return &table;
}
