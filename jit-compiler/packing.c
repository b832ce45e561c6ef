/* A block's size stands before it. Offsets count from there, so none is 0, and a walker can tell a pointer
 * that is NULL in a saved block too. */
#include "packing.h"

#include "scope.h"
#include <stdlib.h>
#include <string.h>

typedef struct packed {
  size_t size;
  uint64_t bytes[];
} packed;

static packed *header_of(const void *block) { return (packed *)block - 1; }

static size_t size_at(const void *data, size_t size) { return size == TEXT ? strlen(data) + 1 : size; }

static void *measure(void *total, void **pointer, size_t size) {
  *(size_t *)total += roundup(size_at(*pointer, size), sizeof(uint64_t));
  return *pointer;
}

static void *append(void *context, void **pointer, size_t size) {
  packed *whole = context;
  char *copy = (char *)whole + whole->size;
  if (size) memcpy(copy, *pointer, size_at(*pointer, size));
  measure(&whole->size, pointer, size);
  return *pointer = copy;
}

void *block_pack(void *root, size_t root_size, pointer_walker *walk) {
  size_t size = sizeof(packed);
  walk(measure(&size, &root, root_size), measure, &size);
  packed *whole = calloc(1, size);
  if (!whole) require(kf_out_of_memory());
  whole->size = sizeof *whole;
  walk(append(whole, &root, root_size), append, whole);
  return whole->bytes;
}

void block_free(void *block) {
  if (block) free(header_of(block));
}

typedef struct relocation {
  uintptr_t from, to;
  char *copy;
} relocation;

static void *relocate(void *context, void **pointer, size_t size) {
  const relocation *it = context;
  uintptr_t offset = (uintptr_t)*pointer - it->from;
  (void)size;
  *pointer = (void *)(it->to + offset);
  return it->copy + offset;
}

kf_status block_save(const void *block, pointer_walker *walk, kfjit_code *saved) {
  const packed *whole = header_of(block);
  packed *copy = malloc(whole->size);
  if (!copy) return kf_out_of_memory();
  memcpy(copy, whole, whole->size);
  walk(copy->bytes, relocate, &(relocation){.from = (uintptr_t)whole, .copy = (char *)copy});
  *saved = (kfjit_code){.bytes = copy, .size = whole->size};
  return KF_OK;
}

kf_status block_restore(const void *bytes, size_t size, pointer_walker *walk, void **block) {
  if (size <= sizeof size || memcmp(bytes, &size, sizeof size) != 0)
    return kf_fail(KF_INVALID_ARGUMENT, "these bytes were not saved by kfuse");
  packed *copy = malloc(size);
  if (!copy) return kf_out_of_memory();
  memcpy(copy, bytes, size);
  walk(copy->bytes, relocate, &(relocation){.to = (uintptr_t)copy, .copy = (char *)copy});
  *block = copy->bytes;
  return KF_OK;
}
