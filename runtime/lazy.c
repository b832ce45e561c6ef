/* Modules whose kernels are read one by one, as they are asked for. Each kernel that has been read is a small
 * module of its own, so recordings and plans need not know the difference. */
#include "module.h"

static lazy_kernel *find_entry(kf_module *module, const char *symbol) {
  EACH (entry, module->lazy_kernels)
    if (strcmp(entry->reading->symbol, symbol) == 0) return entry;
  return NULL;
}

void lazy_kernel_clear(lazy_kernel *entry) {
  reading_release(entry->reading);
  if (entry->module) module_release(entry->module);
  *entry = (lazy_kernel){0};
}

/* A caller that waits reads for itself, since the job may be behind many others. A module may be made from a
 * reading only once, so one that fails to become a module is started again. */
kf_status lazy_kernel_advance(lazy_kernel *entry, kf_device *device, shared_text *text, const char *symbol,
                              kfp_code *native, bool waits) {
  if (entry->module) return KF_OK;
  waits |= device->settings.always;
  reading *it = entry->reading;
  if (!it || (it->is_done ? !reading_fails_for_good(it) && (it->failure || !it->module) : waits)) {
    if (!(it = reading_start(device, text, symbol, waits))) return kf_out_of_memory();
    reading_release(entry->reading);
    entry->reading = it;
  }
  if (!it->is_done) return KF_OK;
  if (it->failure) return kf_fail(kf_status_code(it->failure), "%s", kf_status_message(it->failure));
  module_parts parts = {.jit = it->module, .key = it->key, .code = it->code, .adopted = native};
  it->module = NULL;
  return module_create(device, parts, &entry->module);
}

kf_status lazy_find(kf_module *module, const char *symbol, bool waits, kf_module **holder) {
  LOCKED(&module->lock);
  lazy_kernel added = {0}, *entry = find_entry(module, symbol);
  if (!entry && !TRY_RESERVE(module->lazy_kernels, module->lazy_kernels.count + 1)) return kf_out_of_memory();
  if (!entry) entry = &added;
  kf_status status =
      lazy_kernel_advance(entry, module->device, module->source, symbol, module->adopted, waits);
  if (added.reading) module->lazy_kernels.at[module->lazy_kernels.count++] = added;
  *holder = entry->module;
  return status;
}
