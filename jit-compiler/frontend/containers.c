#include "frontend/containers.h"

#define uthash_malloc(size) scope_resize(NULL, size)
#define uthash_free(pointer, size) scope_free(pointer)
#include <uthash.h>

struct ir_map {
  UT_hash_handle hh;
  void *value;
  char key[];
};

static ir_map *find(ir_map *map, const void *key, size_t size) {
  ir_map *entry;
  HASH_FIND(hh, map, key, size, entry);
  return entry;
}

void *ir_map_get_bytes(ir_map *map, const void *key, size_t size) {
  ir_map *entry = find(map, key, size);
  return entry ? entry->value : NULL;
}

void ir_map_put_bytes(ir_map **map, const void *key, size_t size, void *value) {
  ir_map *entry = find(*map, key, size);
  if (!entry) {
    entry = scope_resize(NULL, sizeof *entry + size);
    memcpy(entry->key, key, size);
    HASH_ADD_KEYPTR(hh, *map, entry->key, size, entry);
  }
  entry->value = value;
}

void ir_map_free(ir_map **map) {
  ir_map *entry = *map;
  HASH_CLEAR(hh, *map);
  while (entry) {
    ir_map *next = entry->hh.next;
    scope_free(entry);
    entry = next;
  }
}
