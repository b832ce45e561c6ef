/* Each allocation is a mapping of its own, so that use after a free crashes. */
#include "internal.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct mapping {
  void *address;
  size_t size;
  int file; /* once exported */
  memory_facts facts;
} mapping;
static LIST(mapping) mappings;

static mapping *find(CUdeviceptr address) {
  EACH (known, mappings)
    if ((CUdeviceptr)known->address == address) return known;
  return NULL;
}

static CUresult map(void *result, size_t size, int file) {
  void *address =
      mmap(NULL, size, PROT_READ | PROT_WRITE, file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, file, 0);
  if (address == MAP_FAILED ||
      !TRY_PUSH(mappings, ((mapping){address, size, file, {.base = (CUdeviceptr)address, .size = size}})))
    return CUDA_ERROR_OUT_OF_MEMORY;
  stand_in.live_objects++;
  memcpy(result, (const void *)&address, sizeof address);
  return CUDA_SUCCESS;
}

static CUresult unmap(CUdeviceptr address, CUresult begun) {
  const mapping *found = find(address);
  if (!found) return CUDA_ERROR_INVALID_VALUE;
  finish_everything();
  munmap(found->address, found->size);
  if (found->file >= 0) close(found->file);
  REMOVE_IF(known, mappings, (CUdeviceptr)known->address == address);
  stand_in.live_objects--;
  return begun;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
  BEGIN;
  if (is_barred_by_capture()) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  return map(address, size, -1);
}

CUresult cuMemAllocManaged(CUdeviceptr *address, size_t size, unsigned flags) {
  CUresult result = cuMemAlloc(address, size);
  LOCKED(&driver_lock);
  if (!result) find(*address)->facts.is_managed = true;
  return result;
}

CUresult cuMemHostAlloc(void **address, size_t size, unsigned flags) {
  CUresult result = cuMemAlloc((CUdeviceptr *)address, size);
  LOCKED(&driver_lock);
  if (!result) find((CUdeviceptr)*address)->facts.is_pinned = true;
  return result;
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *address, size_t size, CUmemoryPool pool, CUstream stream) {
  BEGIN;
  return map(address, size, -1);
}

CUresult cuMemFree(CUdeviceptr address) {
  BEGIN_REGARDLESS;
  return unmap(address, begun);
}

CUresult cuMemFreeHost(void *address) { return cuMemFree((CUdeviceptr)address); }
CUresult cuIpcCloseMemHandle(CUdeviceptr address) { return cuMemFree(address); }

void set_graph_memory(void *address, size_t size, bool is_live) {
  mprotect(address, size, PROT_READ | PROT_WRITE);
  memset(address, 0xEE, size);
  if (!is_live) mprotect(address, size, PROT_READ);
}

CUresult cuMemAllocAsync(CUdeviceptr *address, size_t size, CUstream stream) {
  BEGIN;
  void *reused = is_capturing(stream) ? graph_memory(capture_of(stream)->graph, size) : NULL;
  *address = (CUdeviceptr)reused;
  CUresult result = reused ? CUDA_SUCCESS : map(address, size, -1);
  if (result || !is_capturing(stream)) return result;
  set_graph_memory((void *)*address, size, false);
  enqueue(stream, (operation){.kind = ALLOCATE, .to = (void *)*address, .size = size});
  return CUDA_SUCCESS;
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
  if (!is_capturing(stream)) return cuMemFree(address);
  BEGIN;
  enqueue(stream, (operation){.kind = FREE, .to = (void *)address, .size = find(address)->size});
  return CUDA_SUCCESS;
}

static bool describe(CUdeviceptr address, memory_facts *facts) {
  EACH (known, mappings) {
    *facts = known->facts;
    if (address - facts->base < facts->size) return true;
  }
  return describe_mapping(address, facts);
}

bool copies_synchronously(CUdeviceptr address) {
  LOCKED(&driver_lock);
  memory_facts facts;
  return (context_flags & CU_CTX_SYNC_MEMOPS) || (describe(address, &facts) && facts.has_synchronous_copies);
}

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr address) {
  BEGIN;
  memory_facts facts;
  if (!describe(address, &facts)) return CUDA_ERROR_INVALID_VALUE;
  switch (attribute) {
  case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: *(CUdeviceptr *)value = facts.base; break;
  case CU_POINTER_ATTRIBUTE_RANGE_SIZE: *(size_t *)value = facts.size; break;
  case CU_POINTER_ATTRIBUTE_MAPPING_SIZE: *(size_t *)value = facts.mapping_size; break;
  case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
    *(int *)value = facts.is_pinned ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
    break;
  case CU_POINTER_ATTRIBUTE_IS_MANAGED: *(int *)value = facts.is_managed; break;
  case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: *(int *)value = 0; break;
  default: break;
  }
  return CUDA_SUCCESS;
}

CUresult cuPointerSetAttribute(const void *value, CUpointer_attribute attribute, CUdeviceptr address) {
  BEGIN;
  mapping *found = find(address);
  if (!found || attribute != CU_POINTER_ATTRIBUTE_SYNC_MEMOPS) return CUDA_ERROR_INVALID_VALUE;
  found->facts.has_synchronous_copies = *(const unsigned *)value;
  return CUDA_SUCCESS;
}

CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *properties) {
  BEGIN;
  *pool = create_object(1);
  return CUDA_SUCCESS;
}

CUresult cuMemPoolDestroy(CUmemoryPool pool) {
  BEGIN_REGARDLESS;
  destroy_object(pool);
  return begun;
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t kept) {
  BEGIN;
  return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void *value) {
  return cuMemPoolTrimTo(pool, 0);
}

/* The handle is a path to a memory file, which takes the mapping's place. */
CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr address) {
  BEGIN;
  mapping *found = find(address);
  if (!found) return CUDA_ERROR_INVALID_VALUE;
  if (found->file < 0) {
    found->file = memfd_create("stand-in", MFD_CLOEXEC);
    if (write(found->file, found->address, found->size) != (ssize_t)found->size ||
        mmap(found->address, found->size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, found->file, 0) ==
            MAP_FAILED)
      return CUDA_ERROR_MAP_FAILED;
  }
  (void)snprintf(handle->reserved, sizeof handle->reserved, "/proc/%d/fd/%d", getpid(), found->file);
  return CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle(CUdeviceptr *address, CUipcMemHandle handle, unsigned flags) {
  BEGIN;
  int file = open(handle.reserved, O_RDWR | O_CLOEXEC);
  return file < 0 ? CUDA_ERROR_INVALID_HANDLE : map(address, (size_t)lseek(file, 0, SEEK_END), file);
}
