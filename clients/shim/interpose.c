/* Getting between a program and the driver. Every copy of the CUDA runtime, static or shared, opens the
 * driver with dlopen, finds cuGetProcAddress with dlsym, and asks that for the rest. The shim defines dlsym,
 * so it hands out a hook or a thunk for each driver function, including those that it has never heard of. */
#include "interpose.h"

#include "arrays.h"
#include "held.h"
#include "hooks.h"
#include "rules.h"
#include "thunks.h"
#include <ctype.h>
#include <dlfcn.h>
#include <link.h>

typedef struct thunk {
  void *real;
  char *name;
  effect effect;
} thunk;

/* The first version of cuGetProcAddress has no fifth parameter, and ignores one. */
typedef CUresult find_function(const char *name, void **function, int version, cuuint64_t flags,
                               void *result);

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static thunk thunks[THUNK_COUNT];
static size_t thunk_count;
static void *driver_library;
static find_function *real_finders[2];

static void *system_function(const char *name) { return dlvsym(RTLD_NEXT, name, "GLIBC_2.2.5"); }

static void *system_dlsym(void *library, const char *name) {
  return ((__typeof__(dlsym) *)system_function("dlsym"))(library, name);
}

static void *stand_in(void *real, const char *name);

static CUresult find(int finder, const char *name, void **function, int version, cuuint64_t flags,
                     void *result) {
  CUresult outcome = real_finders[finder](name, function, version, flags, result);
  if (!outcome && *function) *function = stand_in(*function, name);
  return outcome;
}

static CUresult find_v1(const char *name, void **function, int version, cuuint64_t flags) {
  return find(0, name, function, version, flags, NULL);
}

static CUresult find_v2(const char *name, void **function, int version, cuuint64_t flags, void *result) {
  return find(1, name, function, version, flags, result);
}

/* Addresses decide, since one name stands for several versions, and for per-thread default streams too. */
static bool is_function(void *real, const char *wanted, const hook *known) {
  if (!starts_with(wanted, known->name)) return false;
  void *exported = system_dlsym(driver_library, known->symbol), *found = NULL;
  find_function *finder = system_dlsym(driver_library, "cuGetProcAddress_v2");
  if (exported && finder)
    finder(known->name, &found, known->version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, NULL);
  (void)dlerror();
  return real == exported || real == found;
}

static void *find_replacement(void *real, const char *name) {
  static const hook finders[] = {
      {"cuGetProcAddress", 11030, "cuGetProcAddress", find_v1, (void **)&real_finders[0]},
      {"cuGetProcAddress", 12000, "cuGetProcAddress_v2", find_v2, (void **)&real_finders[1]}};
  for (size_t i = 0; i < KF_COUNT(finders) + hook_count; i++) {
    const hook *known = i < KF_COUNT(finders) ? &finders[i] : &hooks[i - KF_COUNT(finders)];
    if (!is_function(real, name, known)) continue;
    *known->real = real;
    return known->replacement;
  }
  return NULL;
}

static void *find_thunk(void *real, const char *name) {
  LOCKED(&table_lock);
  for (size_t i = 0; i < thunk_count; i++)
    if (thunks[i].real == real) return thunk_pool[i];
  char *copy = thunk_count < THUNK_COUNT ? strdup(name) : NULL;
  if (!copy) return NULL;
  thunks[thunk_count] = (thunk){real, copy, effect_of(name)};
  return thunk_pool[thunk_count++];
}

static void *stand_in(void *real, const char *name) {
  if (effect_of(name) == HARMLESS) return real;
  void *replacement = find_replacement(real, name);
  if (!replacement && !starts_with(name, "cuGetProcAddress")) replacement = find_thunk(real, name);
  if (!replacement) stop_holding(name, "cannot be followed");
  return replacement ? replacement : real;
}

static bool is_driver(const char *object) { return starts_with(object, "libcuda.so"); }
static void *first_argument(void *value) { return value; }

static void *find_in_driver(void *library, const char *name) {
  if (!starts_with(name, "cu") || !isupper((unsigned char)name[2])) return NULL;
  void *real = system_dlsym(library, name);
  Dl_info object;
  if (!real || !dladdr(real, &object) || !is_driver(basename(object.dli_fname))) return NULL;
  if (!driver_library)
    driver_library =
        ((__typeof__(dlopen) *)system_function("dlopen"))(object.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  return stand_in(real, name);
}

/* What is being loaded or looked up may be linked to the driver, so held work goes out first. */
static void *loader_target(int number, void **arguments, const void *caller) {
  void *target = system_function(number == THUNK_DLSYM ? "dlsym" : "dlopen");
  if (inside_shim) return target;
  const char *owner = object_at(caller);
  if (is_driver(owner) || starts_with(owner, "libnvidia-") || starts_with(owner, "libkfuse")) return target;
  settle();
  if (number == THUNK_DLOPEN) return target;
  if (starts_with(owner, "kfuse-plugin-cuda")) {
    stop_holding("the program", "uses kfuse itself");
    return target;
  }
  void *replacement = find_in_driver(arguments[0], arguments[1]);
  if (!replacement) return target;
  arguments[0] = replacement;
  return first_argument;
}

void *thunk_target(int number, void **arguments, const void *caller) {
  if (number < 0) return loader_target(number, arguments, caller);
  const thunk *called = &thunks[number];
  switch (called->effect) {
  case SHARES: keep_waits(called->name); break;
  case FREES: {
    IN_SHIM;
    settle_locked();
    arrays_remove((CUdeviceptr)arguments[0]);
    break;
  }
  case CAPTURES: stop_holding("the program", "captures a stream"); break;
  case ENDS_CONTEXT: leave_context(); break;
  case OPENS_TABLE:
    if (arguments[1] && !is_known_table(arguments[1], object_at(caller)))
      stop_holding(object_at(caller), "asked for a private table of the driver's");
    break;
  default: settle();
  }
  return called->real;
}

static bool needs_driver(const struct dl_phdr_info *object, const ElfW(Dyn) * entries) {
  ElfW(Addr) strings = 0;
  for (const ElfW(Dyn) *entry = entries; entry->d_tag != DT_NULL; entry++)
    if (entry->d_tag == DT_STRTAB) strings = entry->d_un.d_ptr;
  /* The loader does not relocate a read-only table, such as the vDSO's. */
  if (strings < object->dlpi_addr) strings += object->dlpi_addr;
  for (const ElfW(Dyn) *entry = entries; entry->d_tag != DT_NULL; entry++) {
    const char *needed = entry->d_tag == DT_NEEDED ? basename((const char *)strings + entry->d_un.d_val) : "";
    if (is_driver(needed) || starts_with(needed, "libkfuse.so")) return true;
  }
  return false;
}

typedef struct scan {
  unsigned long long checked_loads, loads;
  const char *found;
} scan;

static int check_object(struct dl_phdr_info *object, size_t size, void *context) {
  (void)size;
  scan *state = context;
  state->loads = object->dlpi_adds;
  if (state->loads == state->checked_loads) return 1;
  const char *name = basename(object->dlpi_name);
  if (is_driver(name) || starts_with(name, "libnvidia-") || starts_with(name, "libkfuse-shim")) return 0;
  for (const ElfW(Phdr) *segment = object->dlpi_phdr; segment < object->dlpi_phdr + object->dlpi_phnum;
       segment++)
    if (segment->p_type == PT_DYNAMIC && needs_driver(object, (void *)(object->dlpi_addr + segment->p_vaddr)))
      state->found = *object->dlpi_name ? object->dlpi_name : "the program";
  return state->found != NULL;
}

const char *find_unseen_caller(void) {
  static scan state;
  dl_iterate_phdr(check_object, &state);
  state.checked_loads = state.loads;
  return state.found;
}
