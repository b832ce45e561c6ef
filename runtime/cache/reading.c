/* A saved kernel is its description and its body's bitcode, keyed on the packed bytes of its file. So a warm
 * start unpacks nothing and runs nothing of LLVM's. A refusal is saved too, since finding it takes as long.
 *
 * The program may unload its file while a job is waiting, so the first job copies the packed bytes. */
#include "cache/reading.h"

#include "cache/assembler.h"
#include "cache/shutdown.h"
#include "device.h"
#include <stdio.h>

struct shared_text {
  _Atomic size_t references;
  kfjit_key key;
  kf_packed_ptx packed;
  void *copy;           /* of the packed bytes */
  pthread_mutex_t lock; /* for the text */
  char *text;
};

shared_text *shared_text_create(const kf_packed_ptx *packed) {
  shared_text *text = malloc(sizeof *text);
  if (text)
    *text = (shared_text){.references = 1, .key = hash_bytes(packed->bytes, packed->size), .packed = *packed};
  return text;
}

void shared_text_release(shared_text *text) {
  if (!text || --text->references) return;
  free(text->copy);
  free(text->text);
  free(text);
}

static bool keep_packed_bytes(shared_text *text) {
  if (!text->copy && (text->copy = malloc(text->packed.size + 1)))
    memcpy(text->copy, text->packed.bytes, text->packed.size);
  return text->copy;
}

static const char *unpack(shared_text *text) {
  LOCKED(&text->lock);
  if (!text->text)
    text->text = text->packed.unpack(text->copy ? text->copy : text->packed.bytes, text->packed.size);
  return text->text;
}

void reading_release(reading *it) {
  if (!it || --it->references) return;
  shared_text_release(it->source);
  kf_status_free(it->failure);
  kfjit_module_destroy(it->module);
  free(it->code.bytes);
  free(it);
}

bool reading_fails_for_good(const reading *it) {
  return it->failure && kf_status_code(it->failure) != KF_OUT_OF_MEMORY;
}

typedef enum entry_kind { MODULE_ENTRY, REFUSAL_ENTRY, CODE_ENTRY } entry_kind;

static kfjit_key key_of(const reading *it, entry_kind kind) { return hash_more(it->key, &kind, sizeof kind); }

static void save(kf_device *device, const reading *it, entry_kind kind, const kfjit_code *entry,
                 const _Atomic bool *cancelled) {
  UNLESS_CANCELLED(cancelled);
  disk_cache_write(&device->disk, key_of(it, kind), entry);
}

/* A refusal is its code as one byte, and then its message. */
static void save_refusal(kf_device *device, const reading *it, const _Atomic bool *cancelled) {
  char *entry;
  int size = asprintf(&entry, "%c%s", kf_status_code(it->failure), kf_status_message(it->failure));
  if (size < 0) return;
  save(device, it, REFUSAL_ENTRY, &(kfjit_code){.bytes = entry, .size = size}, cancelled);
  free(entry);
}

static void restore(kf_device *device, reading *it) {
  kfjit_code entry = {0};
  if (disk_cache_read(&device->disk, key_of(it, MODULE_ENTRY), &entry))
    kf_status_free(kfjit_module_restore(device->jit, entry.bytes, entry.size, &it->module));
  else if (disk_cache_read(&device->disk, key_of(it, REFUSAL_ENTRY), &entry))
    it->failure = kf_fail((kf_code) * (char *)entry.bytes, "%s", (char *)entry.bytes + 1);
  free(entry.bytes);
  if (it->module && !it->symbol) disk_cache_read(&device->disk, key_of(it, CODE_ENTRY), &it->code);
}

static void read_text(kf_device *device, reading *it, const _Atomic bool *cancelled) {
  const char *text = unpack(it->source);
  if (!text) {
    it->failure = kf_fail(KF_INVALID_MODULE, "its PTX cannot be unpacked"); /* perhaps for lack of memory */
    return;
  }
  it->failure = it->symbol ? kfjit_module_load_kernel(device->jit, text, it->symbol, &it->module)
                           : kfjit_module_load(device->jit, text, strlen(text), &it->module);
  if (!it->failure) it->failure = kfjit_find_hazards(device->jit, it->module);
  if (reading_fails_for_good(it)) save_refusal(device, it, cancelled);
  kfjit_code entry;
  if (it->failure || !succeeded(kfjit_module_save(it->module, &entry))) return;
  save(device, it, MODULE_ENTRY, &entry, cancelled);
  free(entry.bytes);
}

/* If this fails, the code is compiled when it is loaded, which says why. */
static void compile(kf_device *device, reading *it, const _Atomic bool *cancelled) {
  kfjit_code cubin;
  if (!succeeded(kfjit_module_compile(it->module, &it->code))) return;
  if (assembler_open(device) && succeeded(assemble(device, &it->code, cancelled, &cubin))) {
    free(it->code.bytes);
    it->code = cubin;
  }
  save(device, it, CODE_ENTRY, &it->code, cancelled);
}

typedef struct reading_job {
  pool_job job;
  reading *reading;
} reading_job;

static void run_job(kf_device *device, pool_job *job) {
  reading *it = ((reading_job *)job)->reading;
  if (!it->module) read_text(device, it, &job->cancelled);
  if (!it->failure && !it->symbol) compile(device, it, &job->cancelled);
  it->is_done = true;
}

static void free_job(pool_job *job) { reading_release(((reading_job *)job)->reading); }

/* A closing device's reading is never done. */
static bool read_later(kf_device *device, reading *it) {
  if (!it->symbol) assembler_open(device); /* as in background_request */
  if (!keep_packed_bytes(it->source)) return false;
  LOCKED(&pool_lock);
  if (pool_is_closed(device)) return true;
  reading_job *job = malloc(sizeof *job);
  if (!job) return false;
  *job = (reading_job){.job = {.run = run_job, .free_parts = free_job}, .reading = it};
  it->references++;
  if (pool_add(device, LANE_READS, &job->job)) return true;
  it->references--;
  free(job);
  return false;
}

reading *reading_start(kf_device *device, shared_text *text, const char *symbol, bool waits) {
  size_t length = symbol ? strlen(symbol) + 1 : 0;
  reading *it = malloc(sizeof *it + length);
  if (!it) return NULL;
  *it = (reading){.references = 1, .source = text, .key = hash_more(text->key, symbol, length)};
  if (symbol) it->symbol = memcpy(it->symbol_storage, symbol, length);
  text->references++;
  restore(device, it);
  bool is_complete = it->failure || (it->module && (symbol || it->code.bytes));
  if (!is_complete && !waits && read_later(device, it)) return it;
  if (!it->failure && !it->module) read_text(device, it, NULL);
  it->is_done = true;
  return it;
}
