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

/* These two give a reference. */
static kf_status enter(const code_client *client, kfjit_key key, const kfjit_code *code,
                       cached_code **entered) {
  UNLESS_CANCELLED(client->cancelled, cancellation());
  kf_device *device = client->device;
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
  entry->references = 1;
  entry->code = loaded;
  entry->resources = (kfjit_resources){.registers = used.registers, .local_bytes = used.local_bytes};
  LOCKED(&device->code.lock);
  DL_PREPEND(device->code.entries, entry);
  device->code.count++;
  *entered = entry;
  return KF_OK;
}

static cached_code *find_loaded(const code_client *client, kfjit_key key) {
  UNLESS_CANCELLED(client->cancelled, NULL);
  code_cache *cache = &client->device->code;
  LOCKED(&cache->lock);
  for (cached_code *entry = cache->entries; entry; entry = entry->next) {
    if (!keys_equal(entry->key, key)) continue;
    DL_DELETE(cache->entries, entry);
    DL_PREPEND(cache->entries, entry);
    entry->references++;
    return entry;
  }
  return NULL;
}

static void save(const code_client *client, kfjit_key key, const kfjit_code *code) {
  UNLESS_CANCELLED(client->cancelled);
  disk_cache_write(&client->device->disk, key, code);
}

/* What fails to assemble or to load as machine code goes to the driver as it is, which says why. */
static kf_status assemble_and_enter(const code_client *client, kfjit_key key, const kfjit_code *code,
                                    cached_code **entered) {
  if (is_machine_code(code) || !assembler_open(client->device)) return enter(client, key, code, entered);
  kfjit_code cubin = {0};
  kf_status status = assemble(client->device, code, client->cancelled, &cubin);
  if (!status) status = enter(client, key, &cubin, entered);
  if (!status) save(client, key, &cubin);
  free(cubin.bytes);
  if (!status || kf_status_code(status) == KF_INVALID_STATE) return status;
  kf_status_free(status);
  return enter(client, key, code, entered);
}

static cached_code *find_anywhere(const code_client *client, kfjit_key key) {
  cached_code *found = find_loaded(client, key);
  kfjit_code saved;
  if (found || !disk_cache_read(&client->device->disk, key, &saved)) return found;
  bool must_assemble = device_is_cuda(client->device) && !is_machine_code(&saved);
  if (!must_assemble || !client->cannot_wait) kf_status_free(assemble_and_enter(client, key, &saved, &found));
  free(saved.bytes);
  return found;
}

cached_code *code_cache_take(const code_client *client, kfjit_key key) {
  if (client->cannot_wait) return find_anywhere(client, key);
  CLAIMED(&client->device->code.claims, key);
  return find_anywhere(client, key);
}

/* The planner needs no reference, since nothing is unloaded while it runs. */
static bool look_at(cached_code *taken, kfjit_resources *resources) {
  if (!taken) return false;
  *resources = taken->resources;
  taken->references--;
  return true;
}

static bool store_find(void *client, kfjit_key key, kfjit_resources *resources) {
  return look_at(code_cache_take(client, key), resources);
}

static kf_status store_add(void *context, kfjit_key key, const kfjit_code *code, kfjit_resources *resources) {
  const code_client *client = context;
  CLAIMED(&client->device->code.claims, key);
  cached_code *entered = find_loaded(client, key); /* Another plan may have needed it too. */
  if (look_at(entered, resources)) return KF_OK;
  client->device->code.compiled++;
  save(client, key, code);
  KF_TRY(assemble_and_enter(client, key, code, &entered));
  look_at(entered, resources);
  return KF_OK;
}

kfjit_code_store code_cache_store(code_client *client) {
  return (kfjit_code_store){.find = store_find, .add = store_add, .context = client, .is_thread_safe = true};
}

static void unload(kf_device *device, cached_code *entry) {
  DL_DELETE(device->code.entries, entry);
  device->code.count--;
  if (entry->code) PLUGIN(device, code_unload, entry->code);
  free(entry);
}

void code_cache_shrink(kf_device *device) {
  LOCKED(&device->code.lock);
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
