/* Reserved addresses, and memory files that are mapped into them. */
#include "internal.h"

#include <sys/mman.h>
#include <unistd.h>

typedef struct block {
  int file;
} block;

typedef struct range {
  CUdeviceptr base;
  size_t size;
  const block *memory; /* NULL for a reservation */
} range;

static LIST(range) ranges;

static const range *find(CUdeviceptr address, bool is_mapping) {
  EACH (known, ranges)
    if (address - known->base < known->size && (known->memory != NULL) == is_mapping) return known;
  return NULL;
}

CUresult cuMemAddressReserve(CUdeviceptr *address, size_t size, size_t alignment, CUdeviceptr wanted,
                             unsigned long long flags) {
  BEGIN;
  *address = (CUdeviceptr)mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return TRY_PUSH(ranges, ((range){.base = *address, .size = size})) ? CUDA_SUCCESS
                                                                     : CUDA_ERROR_OUT_OF_MEMORY;
}

static CUresult new_handle(CUmemGenericAllocationHandle *handle, block memory) {
  block *kept = malloc(sizeof *kept);
  if (!kept) return CUDA_ERROR_OUT_OF_MEMORY;
  *kept = memory;
  *handle = (uintptr_t)kept;
  return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size, const CUmemAllocationProp *properties,
                     unsigned long long flags) {
  int file = memfd_create("stand-in", MFD_CLOEXEC);
  if (ftruncate(file, (off_t)size)) return CUDA_ERROR_OUT_OF_MEMORY;
  return new_handle(handle, (block){.file = file});
}

CUresult cuMemExportToShareableHandle(void *file, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType type, unsigned long long flags) {
  *(int *)file = ((const block *)handle)->file;
  return CUDA_SUCCESS;
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle *handle, void *file,
                                        CUmemAllocationHandleType type) {
  return new_handle(handle, (block){.file = (int)(intptr_t)file});
}

CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags) {
  BEGIN;
  range added = {.base = address, .size = size, .memory = (const block *)handle};
  bool is_mapped = mmap((void *)address, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
                        added.memory->file, (off_t)offset) != MAP_FAILED;
  return is_mapped && TRY_PUSH(ranges, added) ? CUDA_SUCCESS : CUDA_ERROR_MAP_FAILED;
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t size, const CUmemAccessDesc *access, size_t count) {
  return CUDA_SUCCESS;
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *handle, void *address) {
  LOCKED(&driver_lock);
  const range *mapping = find((CUdeviceptr)address, true);
  if (mapping) *handle = (uintptr_t)mapping->memory;
  return mapping ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) { return CUDA_SUCCESS; }

bool describe_mapping(CUdeviceptr address, memory_facts *facts) {
  const range *mapping = find(address, true), *reservation = find(address, false);
  if (mapping)
    *facts =
        (memory_facts){.base = reservation->base, .size = reservation->size, .mapping_size = mapping->size};
  return mapping;
}
