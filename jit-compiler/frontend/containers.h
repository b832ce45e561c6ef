/* Maps (uthash) in the scope's memory. NULL is an empty one. */
#ifndef KFUSE_JIT_FRONTEND_CONTAINERS_H
#define KFUSE_JIT_FRONTEND_CONTAINERS_H

#include "scope.h"
#include <stdlib.h>
#include <string.h>

typedef struct ir_map ir_map;

/* Keys are copied. A missing key reads as NULL. */
void *ir_map_get_bytes(ir_map *map, const void *key, size_t size);
void ir_map_put_bytes(ir_map **map, const void *key, size_t size, void *value);
void ir_map_free(ir_map **map);

static inline void *ir_map_get(ir_map *map, const void *key) {
  return ir_map_get_bytes(map, (const void *)&key, sizeof key);
}
static inline void ir_map_put(ir_map **map, const void *key, void *value) {
  ir_map_put_bytes(map, (const void *)&key, sizeof key, value);
}

#endif
