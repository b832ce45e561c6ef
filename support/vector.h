#ifndef KFUSE_SUPPORT_VECTOR_H
#define KFUSE_SUPPORT_VECTOR_H

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* A growing array that keeps its storage when emptied. It survives a failed allocation. */
#define VECTOR(type)                                                                                         \
  struct {                                                                                                   \
    type *items;                                                                                             \
    size_t count, capacity;                                                                                  \
  }

static inline bool vector_grow(void *items, size_t *capacity, size_t needed, size_t item_size) {
  void *storage;
  memcpy(&storage, items, sizeof storage);
  storage = reallocarray(storage, 2 * needed, item_size);
  if (!storage) return false;
  memcpy(items, &storage, sizeof storage);
  *capacity = 2 * needed;
  return true;
}

/* Makes room for `total` items, and one more so that `items` is never NULL. */
#define VECTOR_RESERVE(vector, total)                                                                        \
  ((total) < (vector).capacity ||                                                                            \
   vector_grow(&(vector).items, &(vector).capacity, (total) + 1, sizeof *(vector).items))
#define VECTOR_PUSH(vector, item)                                                                            \
  (VECTOR_RESERVE(vector, (vector).count + 1) && ((vector).items[(vector).count++] = (item), true))
#define VECTOR_BYTES(vector) ((vector).count * sizeof *(vector).items)
#define VECTOR_ASSIGN(to, from)                                                                              \
  (VECTOR_RESERVE(to, (from).count) &&                                                                       \
   ((to).count = (from).count, !(to).count || memcpy((to).items, (from).items, VECTOR_BYTES(to))))
#define VECTOR_EQUAL(a, b)                                                                                   \
  ((a).count == (b).count && (!(a).count || memcmp((a).items, (b).items, VECTOR_BYTES(a)) == 0))
#define VECTOR_FOR(item, vector)                                                                             \
  for (__typeof__(*(vector).items) *item = (vector).items; item && item < (vector).items + (vector).count;   \
       item++)
/* Removes each `item` for which `condition` holds. */
#define VECTOR_REMOVE_IF(item, vector, condition)                                                            \
  for (size_t at_ = (vector).count; at_-- > 0;) {                                                            \
    __typeof__((vector).items) item = &(vector).items[at_];                                                  \
    if (condition) memmove(item, item + 1, (--(vector).count - at_) * sizeof *item);                         \
  }

#endif
