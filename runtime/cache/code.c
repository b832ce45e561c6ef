/* Fused code is saved as soon as it exists, and its machine code later takes its place on disk. So a process
 * that exits in between leaves the next one less to do. */
#include "device.h"

#include "cache/assembler.h"
#include "cache/shutdown.h"
#include <utlist.h>

enum { MAX_UNUSED = 128 };

bool code_load_saved(kf_device *device, kfjit_key key, kfp_code **loaded) {
  kfjit_code saved;
  if (!disk_cache_read(&device->disk, key, &saved)) return false;
  bool usable = succeeded(PLUGIN(device, code_load, saved.bytes, saved.size, loaded));
  free(saved.bytes);
  return usable;
}

kf_status code_load_and_save(kf_device *device, kfjit_key key, const kfjit_code *code, kfp_code **loaded) {
  KF_TRY(PLUGIN(device, code_load, code->bytes, code->size, loaded));
  disk_cache_write(&device->disk, key, code);
  return KF_OK;
}

static kf_status cancellation(void) { return kf_fail(KF_INVALID_STATE, "planning was cancelled"); }

static kf_status enter(kf_device *device, kfjit_key key, const kfjit_code *code) {
  UNLESS_CANCELLED(device->code.cancelled, cancellation());
  kfp_code *loaded;
  KF_TRY(PLUGIN(device, code_load, code->bytes, code->size, &loaded));
  cached_code *entry = calloc(1, sizeof *entry);
  kfp_resources used = {0};
  kf_status status = entry
                         ? PLUGIN(device, code_function, loaded, KFJIT_FUSED_SYMBOL, &entry->function, &used)
                         : kf_out_of_memory();
  if (status) {
    PLUGIN(device, code_unload, loaded);
    free(entry);
    return status;
  }
  entry->key = key;
  entry->code = loaded;
  entry->resources = (kfjit_resources){.registers = used.registers, .local_bytes = used.local_bytes};
  DL_PREPEND(device->code.entries, entry);
  device->code.count++;
  return KF_OK;
}

static void save(kf_device *device, kfjit_key key, const kfjit_code *code) {
  UNLESS_CANCELLED(device->code.cancelled);
  disk_cache_write(&device->disk, key, code);
}

/* What fails to assemble or to load as machine code goes to the driver as it is, which says why. */
static kf_status assemble_and_enter(kf_device *device, kfjit_key key, const kfjit_code *code) {
  if (is_machine_code(code) || !assembler_open(device)) return enter(device, key, code);
  kfjit_code cubin = {0};
  kf_status status = assemble(device, code, device->code.cancelled, &cubin);
  if (!status) status = enter(device, key, &cubin);
  if (!status) save(device, key, &cubin);
  free(cubin.bytes);
  if (!status || kf_status_code(status) == KF_INVALID_STATE) return status;
  kf_status_free(status);
  return enter(device, key, code);
}

static cached_code *find_loaded(kf_device *device, kfjit_key key) {
  UNLESS_CANCELLED(device->code.cancelled, NULL);
  for (cached_code *entry = device->code.entries; entry; entry = entry->next) {
    if (!keys_equal(entry->key, key)) continue;
    DL_DELETE(device->code.entries, entry);
    DL_PREPEND(device->code.entries, entry);
    return entry;
  }
  return NULL;
}

cached_code *code_cache_find(kf_device *device, kfjit_key key) {
  cached_code *found = find_loaded(device, key);
  kfjit_code saved;
  if (found || !disk_cache_read(&device->disk, key, &saved)) return found;
  bool entered = succeeded(assemble_and_enter(device, key, &saved));
  free(saved.bytes);
  return entered ? device->code.entries : NULL;
}

static bool store_find(void *device, kfjit_key key, kfjit_resources *resources) {
  const cached_code *entry = code_cache_find(device, key);
  if (entry) *resources = entry->resources;
  return entry;
}

static kf_status store_add(void *context, kfjit_key key, const kfjit_code *code, kfjit_resources *resources) {
  kf_device *device = context;
  device->code.compiled++;
  save(device, key, code);
  KF_TRY(assemble_and_enter(device, key, code));
  *resources = device->code.entries->resources;
  return KF_OK;
}

kfjit_code_store code_cache_store(kf_device *device) {
  return (kfjit_code_store){store_find, store_add, device};
}

static void unload(kf_device *device, cached_code *entry) {
  DL_DELETE(device->code.entries, entry);
  device->code.count--;
  if (entry->code) PLUGIN(device, code_unload, entry->code);
  free(entry);
}

void code_cache_shrink(kf_device *device) {
  size_t unused = 0;
  cached_code *entry;
  DL_FOREACH (device->code.entries, entry) unused += !entry->references;
  if (unused <= MAX_UNUSED) return;

  /* Unused code may still be running. Choosing before the wait leaves alone what falls out of use during it,
   * and unloading half at once keeps such waits rare. */
  cached_code *chosen[MAX_UNUSED];
  size_t count = 0, kept = 0;
  DL_FOREACH (device->code.entries, entry) {
    if (!entry->references && ++kept > MAX_UNUSED / 2 && count < KF_COUNT(chosen)) chosen[count++] = entry;
  }
  if (!device_settle(device)) return;
  while (count) unload(device, chosen[--count]);
}

void code_cache_unload(kf_device *device) {
  for (cached_code *entry = device->code.entries; entry; entry = entry->next) {
    PLUGIN(device, code_unload, entry->code);
    entry->code = NULL;
  }
}

void code_cache_clear(kf_device *device) {
  while (device->code.entries) unload(device, device->code.entries);
}
