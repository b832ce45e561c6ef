/* Analysis takes different addresses for different memory, which cuMemMap can make false. So a reserved range
 * is walked mapping by mapping, and a handle that turns up twice marks the later range.
 *
 * Each import of an allocation has a handle of its own, and the driver describes that as it does private
 * memory. So two handles are different memory only for a caller that would have seen an import, and saw none.
 */
#include "memory.h"

#include "jit-compiler/fusion.h"

/* Mappings and blocks of allocations start at multiples of this. */
enum { GRANULE = 2 << 20 };

static bool find_handle(CUdeviceptr address, CUmemGenericAllocationHandle *handle) {
  return !calls.cuMemRetainAllocationHandle(handle, (void *)address) && !calls.cuMemRelease(*handle);
}

allocation allocation_at(CUdeviceptr address) {
  allocation found = {0};
  unsigned type = 0, is_managed = 0;
  if (calls.cuPointerGetAttribute(&found.base, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, address) ||
      calls.cuPointerGetAttribute(&found.size, CU_POINTER_ATTRIBUTE_RANGE_SIZE, address))
    return (allocation){0};
  calls.cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address);
  calls.cuPointerGetAttribute(&is_managed, CU_POINTER_ATTRIBUTE_IS_MANAGED, address);
  found.is_host_visible = type != CU_MEMORYTYPE_DEVICE || is_managed;
  found.is_reserved = find_handle(address, &(CUmemGenericAllocationHandle){0});
  return found;
}

size_t find_neighbours(CUdeviceptr pointer, CUdeviceptr base, size_t size,
                       CUdeviceptr found[MAX_NEIGHBOURS]) {
  size_t count = 0;
  if (!size || pointer == base) found[count++] = pointer - 1;
  CUdeviceptr end = size ? base + size : pointer;
  /* A pointer that leads its array by a row or a plane lands late in the one before, or in a gap. */
  bool is_late = end - pointer < pointer - base;
  if (!size || is_late || end - pointer <= KFJIT_ONE_BASED_BYTES)
    found[count++] = is_late && size ? end : pointer + KFJIT_ONE_BASED_BYTES;
  if (!size || is_late) found[count++] = (end + GRANULE - 1) / GRANULE * GRANULE;
  return count;
}

/* Whether the memory may have been seen before. */
static bool note_mapping(survey *known, CUmemGenericAllocationHandle handle) {
  EACH (seen, known->handles)
    if (*seen == handle || !known->has_no_imports) return true;
  return !TRY_PUSH(known->handles, handle);
}

reservation survey_reservation(survey *known, allocation reserved) {
  EACH (seen, known->reservations)
    if (seen->base == reserved.base) return *seen;
  reservation found = {.base = reserved.base, .is_full = true};
  for (CUdeviceptr at = reserved.base; at - reserved.base < reserved.size;) {
    CUmemGenericAllocationHandle handle;
    size_t size = GRANULE;
    if (find_handle(at, &handle))
      found.is_aliased |= calls.cuPointerGetAttribute(&size, CU_POINTER_ATTRIBUTE_MAPPING_SIZE, at) ||
                          note_mapping(known, handle);
    else
      found.is_full = false;
    at += size;
  }
  found.is_aliased |= !TRY_PUSH(known->reservations, found);
  return found;
}

void survey_clear(survey *known) {
  free(known->reservations.at);
  free(known->handles.at);
  *known = (survey){.has_no_imports = known->has_no_imports};
}
