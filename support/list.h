/* The growing array, which doubles when it is full. Its storage comes either from malloc, through the TRY_
 * macros here, or from a scope of the compiler, through PUSH in scope.h. A list keeps to one of the two. */
#ifndef KFUSE_SUPPORT_LIST_H
#define KFUSE_SUPPORT_LIST_H

#include <limits.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* Empty when zeroed. Pushing moves its items. Only storage from malloc has a `capacity`, and is kept when the
 * list is emptied: a scope's lists are copied and cut freely, so their room follows from `count`. */
#define LIST(type)                                                                                           \
  struct {                                                                                                   \
    type *at;                                                                                                \
    int count, capacity;                                                                                     \
  }

#define EACH(item, list)                                                                                     \
  for (__typeof__(&*(list).at) item = (list).at; item && item < (list).at + (list).count; item++)
#define LAST(list) (&(list).at[(list).count - 1])
#define POP(list) ((list).at[--(list).count])
#define LIST_BYTES(list) ((size_t)(list).count * sizeof *(list).at)
#define LISTS_EQUAL(a, b)                                                                                    \
  ((a).count == (b).count && (!(a).count || memcmp((a).at, (b).at, LIST_BYTES(a)) == 0))
/* Removes each `item` for which `condition` holds. */
#define REMOVE_IF(item, list, condition)                                                                     \
  for (int at_ = (list).count; at_-- > 0;) {                                                                 \
    __typeof__((list).at) item = &(list).at[at_];                                                            \
    if (condition) memmove(item, item + 1, (--(list).count - at_) * sizeof *item);                           \
  }

static inline bool list_grow(void *at, int *capacity, size_t needed, size_t item_size) {
  void *storage;
  memcpy(&storage, at, sizeof storage);
  storage = needed <= INT_MAX / 2 ? reallocarray(storage, 2 * needed, item_size) : NULL;
  if (!storage) return false;
  memcpy(at, &storage, sizeof storage);
  *capacity = (int)(2 * needed);
  return true;
}

/* These are false if there is no memory, and leave the list as it was. The owner frees `at`. */

/* Makes room for `total` items, and one more so that `at` is never NULL. */
#define TRY_RESERVE(list, total)                                                                             \
  ((size_t)(total) < (size_t)(list).capacity ||                                                              \
   list_grow(&(list).at, &(list).capacity, (size_t)(total) + 1, sizeof *(list).at))
#define TRY_PUSH(list, item)                                                                                 \
  (TRY_RESERVE(list, (list).count + 1) && ((list).at[(list).count++] = (item), true))
#define TRY_ASSIGN(to, from)                                                                                 \
  (TRY_RESERVE(to, (from).count) &&                                                                          \
   ((to).count = (from).count, !(to).count || memcpy((to).at, (from).at, LIST_BYTES(to))))

#endif
