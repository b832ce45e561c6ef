#include "arrays.h"

#include "held.h"
#include <search.h>

static void *tree;

static int compare(const void *left, const void *right) {
  const array *a = left, *b = right;
  return ranges_overlap(a->base, a->size, b->base, b->size) ? 0 : a->base < b->base ? -1 : 1;
}

static array *overlapping(CUdeviceptr address, size_t size) {
  array **found = (array **)tfind(&(array){.base = address, .size = size}, &tree, compare);
  return found ? *found : NULL;
}

array *arrays_find(CUdeviceptr base) {
  array *found = overlapping(base, 1);
  return found && found->base == base ? found : NULL;
}

void arrays_remove(CUdeviceptr base) {
  array *found = arrays_find(base);
  if (!found) return;
  if (found->is_registered) kf_status_free(kf_memory_unregister(held_catalog()->device, (void *)base));
  tdelete(found, &tree, compare);
  free(found);
}

void arrays_add(array added) {
  if (!added.size) return;
  /* These were freed without a call, as a graph does. */
  for (const array *stale; (stale = overlapping(added.base, added.size));) arrays_remove(stale->base);
  array *entry = malloc(sizeof *entry);
  if (entry) *entry = added;
  if (entry && !tsearch(entry, &tree, compare)) free(entry);
}

void arrays_clear(void) {
  tdestroy(tree, free);
  tree = NULL;
}

bool arrays_use(CUdeviceptr address, size_t size) {
  array *found = overlapping(address, 1);
  if (!found || found->context != held_catalog()->context || size > found->size - (address - found->base))
    return false;
  if (!found->is_registered)
    found->is_registered =
        succeeded(kf_memory_register(held_catalog()->device, (void *)found->base, found->size));
  return true;
}
