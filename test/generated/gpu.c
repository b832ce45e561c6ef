#include "gpu.h"

#include <cuda.h>
#include <dlfcn.h>
#include <err.h>

static CUmodule module;
static const CUmemLocation first_gpu = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = 0};
static size_t page_bytes;
static CUdeviceptr base;
static page_access *current; /* of each page */

static void *driver_function(const char *name) {
  static void *driver;
  if (!driver) driver = dlopen("libcuda.so.1", RTLD_NOW);
  void *function = driver ? dlsym(driver, name) : NULL;
  if (!function) errx(EXIT_FAILURE, "%s", dlerror());
  return function;
}

static void check(CUresult result, const char *function) {
  if (result) errx(EXIT_FAILURE, "the reference failed: %s gave error %d", function, result);
}

/* cuda.h renames some functions to their current version. */
#define QUOTE(name) #name
#define DRIVER(name, ...) check(((__typeof__(name) *)driver_function(QUOTE(name)))(__VA_ARGS__), #name)

/* Each change is a slow call, so a page that is not in use stays writable. */
static void protect(char *pages, size_t size, page_access access) {
  if (access == NO_ACCESS) return;
  for (char *page = pages; page < pages + size; page += page_bytes) {
    page_access *now = &current[((CUdeviceptr)page - base) / page_bytes];
    CUmemAccessDesc wanted = {.location = first_gpu,
                              .flags = access == READ_ONLY ? CU_MEM_ACCESS_FLAGS_PROT_READ
                                                           : CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    if (*now != access) DRIVER(cuMemSetAccess, (CUdeviceptr)page, page_bytes, &wanted, 1);
    *now = access;
  }
}

arena gpu_open(void) {
  CUcontext context;
  const CUmemAllocationProp memory = {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = first_gpu};
  DRIVER(cuInit, 0);
  DRIVER(cuDevicePrimaryCtxRetain, &context, 0);
  DRIVER(cuCtxSetCurrent, context);
  DRIVER(cuMemGetAllocationGranularity, &page_bytes, &memory, CU_MEM_ALLOC_GRANULARITY_MINIMUM);
  DRIVER(cuMemAddressReserve, &base, ARENA_BYTES, 0, 0, 0);
  if (!(current = calloc(ARENA_BYTES / page_bytes, sizeof *current))) err(EXIT_FAILURE, "calloc");
  arena opened = {.base = (char *)base, .page_bytes = page_bytes, .protect = protect};
  for (size_t slot = 0; slot < SLOTS; slot++)
    for (size_t at = 0; at < SLOT_BYTES; at += page_bytes) {
      CUmemGenericAllocationHandle page;
      DRIVER(cuMemCreate, &page, page_bytes, &memory, 0);
      DRIVER(cuMemMap, (CUdeviceptr)arena_slot(&opened, slot) + at, page_bytes, 0, page, 0);
    }
  return opened;
}

void *gpu_load(const char *path) {
  if (module) DRIVER(cuModuleUnload, module);
  DRIVER(cuModuleLoad, &module, path);
  return module;
}

void gpu_launch(const char *kernel, kf_range range, void **arguments) {
  CUfunction function;
  DRIVER(cuModuleGetFunction, &function, module, kernel);
  DRIVER(cuLaunchKernel, function, range.grid[0], range.grid[1], range.grid[2], range.block[0],
         range.block[1], range.block[2], range.shared, NULL, arguments, NULL);
}

void gpu_wait(void) { DRIVER(cuStreamSynchronize, NULL); }
