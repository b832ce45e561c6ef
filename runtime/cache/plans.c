#include "device.h"

#include "audition.h"
#include "support/file.h"
#include <stdio.h>
#include <unistd.h>
#include <utlist.h>

enum {
  MAX_PLANS = 512,
  MAX_PLANS_PER_KEY = 32,
  SAVED_PLANS_PER_KEY = 8,
  SPECIALIZED_PLANS =
      3 /* for each sequence of kernels; later sizes share code that takes them as arguments */
};

static kfjit_key hash_kernels(const kfjit_region *region) {
  kfjit_key key = {0};
  for (uint32_t i = 0; i < region->launch_count; i++)
    key = hash_more(key, &region->launches[i].kernel->key, sizeof key);
  return key;
}

kfjit_key plan_key(const plan_query *query) {
  /* A plan that was made with fewer discards would hold, but keep stores that can go. */
  const uint64_t options[] = {query->region.discard_count, query->region.vouch, query->always,
                              query->workspace_limit};
  kfjit_key key = hash_more(hash_kernels(&query->region), options, sizeof options);
  for (uint32_t i = 0; i < query->region.launch_count; i++) {
    kfjit_launch shape = query->region.launches[i];
    shape.kernel = NULL;
    key = hash_more(key, &shape, sizeof shape);
  }
  return key;
}

static void drop_plan(cached_plan *entry) {
  for (uint32_t i = 0; entry->codes && i < entry->plan->step_count; i++)
    if (entry->codes[i]) entry->codes[i]->references--;
  free(entry->codes);
  if (entry->plan) kfjit_plan_destroy(entry->plan);
  entry->codes = NULL;
  entry->plan = NULL;
}

void plan_release(cached_plan *entry) {
  if (!entry || --entry->references) return;
  drop_plan(entry);
  free(entry->failure);
  free(entry);
}

static void evict(plan_cache *cache, cached_plan *entry) {
  DL_DELETE(cache->entries, entry);
  cache->count--;
  plan_release(entry);
}

void plan_cache_clear(kf_device *device) {
  while (device->plans.entries) evict(&device->plans, device->plans.entries);
}

static bool serves(const kfjit_plan *plan, const plan_query *query) {
  return (!plan->provisional || query->hurried) && (!plan->doubtful || !query->to_time) &&
         kfjit_plan_holds(plan, &query->region);
}

static cached_plan *find(plan_cache *cache, kfjit_key key, const plan_query *query) {
  LOCKED(&cache->lock);
  cached_plan *found = NULL;
  for (cached_plan *entry = cache->entries; entry && !(found && found->plan); entry = entry->next)
    if (keys_equal(entry->key, key) && (!entry->plan || serves(entry->plan, query))) found = entry;
  if (!found) return NULL;
  DL_DELETE(cache->entries, found);
  DL_PREPEND(cache->entries, found);
  found->references++;
  return found;
}

cached_plan *plan_find(kf_device *device, const plan_query *query) {
  return find(&device->plans, plan_key(query), query);
}

/* Other plans for the same region are provisional or untimed, and make way. */
static void insert(plan_cache *cache, cached_plan *added, const kfjit_region *region) {
  LOCKED(&cache->lock);
  cached_plan *entry, *next;
  DL_FOREACH_SAFE (cache->entries, entry, next) {
    if (keys_equal(entry->key, added->key) && entry->plan && kfjit_plan_holds(entry->plan, region))
      evict(cache, entry);
  }
  added->references++;
  DL_PREPEND(cache->entries, added);
  cache->count++;
  size_t siblings = 0;
  DL_FOREACH (cache->entries, entry) {
    if (keys_equal(entry->key, added->key) && ++siblings > MAX_PLANS_PER_KEY) break;
  }
  if (entry || cache->count > MAX_PLANS) evict(cache, entry ? entry : cache->entries->prev);
}

static bool take_budget(plan_cache *cache, const kfjit_region *region) {
  kfjit_key kernels = hash_kernels(region);
  __typeof__(*cache->budgets) *budget = &cache->budgets[kernels.high % KF_COUNT(cache->budgets)];
  if (budget->kernels != kernels.low) budget->kernels = kernels.low, budget->plans = 0;
  return budget->plans < SPECIALIZED_PLANS && ++budget->plans;
}

static void dump(void *context, const char *name, const char *text, size_t size) {
  static _Atomic unsigned serial;
  const char *folder = context;
  char path[PATH_MAX];
  if (snprintf(path, sizeof path, "%s/%d-%04u-%s", folder, getpid(), serial++, name) >= PATH_MAX) return;
  kf_status status = kf_make_folder(folder, 0777);
  if (!status) status = kf_write_file(path, text, size);
  if (status) fprintf(stderr, "kfuse: KFUSE_DUMP: %s\n", kf_status_message(status));
  kf_status_free(status);
}

static kf_status attach_code(kf_device *device, cached_plan *entry) {
  const kfjit_plan *plan = entry->plan;
  if (!(entry->codes = calloc(plan->step_count + 1, sizeof *entry->codes))) return kf_out_of_memory();
  for (uint32_t i = 0; i < plan->step_count; i++) {
    if (!plan->steps[i].fused) continue;
    if (!(entry->codes[i] = code_cache_find(device, plan->steps[i].code)))
      return kf_fail(KF_INTERNAL, "the code of step %u is missing", i);
    entry->codes[i]->references++;
  }
  return KF_OK;
}

static kfjit_key slot_key(kfjit_key key, uint64_t slot) { return hash_more(key, &slot, sizeof slot); }

static bool unpack(kf_device *device, kfjit_code saved, const kfjit_region *region, cached_plan *entry) {
  kfjit_plan *plan = NULL;
  if (succeeded(kfjit_plan_restore(saved.bytes, saved.size, &plan))) entry->plan = plan;
  free(saved.bytes);
  if (entry->plan && kfjit_plan_holds(entry->plan, region) && succeeded(attach_code(device, entry)))
    return true;
  drop_plan(entry);
  return false;
}

/* Sets `slot` to the one that holds a plan for the region, even if that will not do. */
static bool restore(kf_device *device, const plan_query *query, cached_plan *entry, uint64_t *slot) {
  for (*slot = 0; *slot < SAVED_PLANS_PER_KEY; ++*slot) {
    kfjit_code saved;
    if (!disk_cache_read(&device->disk, slot_key(entry->key, *slot), &saved) ||
        !unpack(device, saved, &query->region, entry))
      continue;
    if (entry->plan->provisional && !query->hurried) drop_plan(entry);
    device->plans.restored += entry->plan != NULL;
    break;
  }
  return entry->plan;
}

/* Into `slot`, or with none into a free one, or else over one that the plan's own bytes pick. */
static void save(kf_device *device, const cached_plan *entry, uint64_t slot) {
  kfjit_code saved;
  if (!device->disk.folder || !succeeded(kfjit_plan_save(entry->plan, &saved))) return;
  if (slot == SAVED_PLANS_PER_KEY) {
    slot = 0;
    while (slot < SAVED_PLANS_PER_KEY && disk_cache_has(&device->disk, slot_key(entry->key, slot))) slot++;
  }
  if (slot == SAVED_PLANS_PER_KEY) slot = hash_bytes(saved.bytes, saved.size).low % SAVED_PLANS_PER_KEY;
  disk_cache_write(&device->disk, slot_key(entry->key, slot), &saved);
  free(saved.bytes);
}

/* A plan from the background is not timed yet. Programs may be running it, so the verdict goes into a copy.
 */
static bool copy_untimed(kf_device *device, const plan_query *query, cached_plan *entry) {
  plan_query untimed = *query;
  untimed.to_time = NULL;
  cached_plan *original = find(&device->plans, entry->key, &untimed);
  kfjit_code saved;
  bool copied = original && original->plan && succeeded(kfjit_plan_save(original->plan, &saved)) &&
                unpack(device, saved, &query->region, entry);
  plan_release(original);
  return copied;
}

static kf_status compile(kf_device *device, const plan_query *query, cached_plan *entry) {
  entry->specialized = query->specialization_is_paid || take_budget(&device->plans, &query->region);
  kfjit_options options = {.always = query->always,
                           .specialize = entry->specialized,
                           .hurried = query->hurried,
                           .workspace_limit = query->workspace_limit,
                           .dump = *device->settings.dump_folder ? dump : NULL,
                           .context = device->settings.dump_folder};
  kfjit_code_store store = code_cache_store(device);
  kfjit_plan *plan = NULL;
  KF_TRY(kfjit_plan_create(device->jit, &query->region, &options, &store, &plan));
  entry->plan = plan;
  device->plans.made++;
  return attach_code(device, entry);
}

static kf_status fill(kf_device *device, const plan_query *query, cached_plan *entry) {
  uint64_t slot;
  bool is_saved = restore(device, query, entry, &slot);
  if (!is_saved && !copy_untimed(device, query, entry))
    KF_TRY(kf_annotate(compile(device, query, entry), "the JIT failed"));
  if (entry->plan->doubtful && query->to_time) {
    entry->plan->outrun = plan_is_outrun(device, query->to_time, entry);
    is_saved = entry->plan->doubtful = false;
  }
  if (!is_saved) save(device, entry, slot);
  return KF_OK;
}

void plan_cache_shrink_code(kf_device *device) {
  if (pthread_mutex_trylock(&device->plans.planner_lock)) return;
  code_cache_shrink(device);
  pthread_mutex_unlock(&device->plans.planner_lock);
}

kf_status plan_make(kf_device *device, const plan_query *query, cached_plan **made) {
  kfjit_key key = plan_key(query);
  LOCKED(&device->plans.planner_lock);
  if ((*made = find(&device->plans, key, query))) return KF_OK; /* made while this thread waited */
  cached_plan *entry = calloc(1, sizeof *entry);
  if (!entry) return kf_out_of_memory();
  entry->key = key;
  entry->references = 1;
  entry->workspace_limit = query->workspace_limit;

  kf_status status = fill(device, query, entry);
  bool lasting = kf_status_code(status) != KF_OUT_OF_MEMORY;
  if (status) {
    drop_plan(entry);
    entry->failure = strdup(kf_status_message(status));
    kf_status_free(status);
  }
  if (!entry->plan && !entry->failure) {
    plan_release(entry);
    return kf_out_of_memory();
  }
  if (lasting) insert(&device->plans, entry, &query->region);
  *made = entry;
  return KF_OK;
}
