/* Protection is by pages, and a kernel's unwritten bytes rarely fill one. So a buffer is also placed such
 * that its first or last written byte is at a page's edge, and what lies beyond it is on a read-only page. */
#include "arena.h"

#include "stage.h"
#include <err.h>

enum { WIDEST_ACCESS = 16 };

static char *round_down(char *address, size_t unit) { return address - (uintptr_t)address % unit; }
static char *round_up(char *address, size_t unit) { return round_down(address + unit - 1, unit); }

static char *place_alone(const array *it, char *slot, size_t alignment, unsigned *seed) {
  size_t bytes = it->buffer->bytes;
  const bool *first = it->written ? memchr(it->written, true, bytes) : NULL,
             *last = first ? memrchr(it->written, true, bytes) : NULL;
  bool at_end = rand_r(seed) % 2, by_writes = rand_r(seed) % 2;
  char *middle = slot + SLOT_BYTES / 2;
  if (by_writes && first && first > it->written && !at_end)
    return round_up(middle - (first - it->written), alignment);
  if (by_writes && last && last + 1 < it->written + bytes)
    return round_down(middle - (last + 1 - it->written), alignment);
  return at_end ? round_down(slot + SLOT_BYTES - bytes, alignment) : slot;
}

void arena_place(const arena *self, array_list *arrays, placement how, unsigned *seed) {
  size_t slot = 0;
  char *next = arena_slot(self, 0);
  for (int i = 0; i < arrays->count; i++) {
    array *it = &arrays->at[i];
    job_buffer *buffer = it->buffer;
    if (buffer->bytes > SLOT_BYTES / 2) errx(EXIT_FAILURE, "%s is too large for a slot", buffer->name);
    if (how == ADJACENT) {
      next = round_up(next, buffer->type->size);
      if (next + buffer->bytes > arena_slot(self, slot) + SLOT_BYTES) next = arena_slot(self, ++slot);
      buffer->memory = next;
      next += buffer->bytes;
    } else {
      buffer->memory =
          place_alone(it, arena_slot(self, i), how == EXACT ? buffer->type->size : WIDEST_ACCESS, seed);
    }
    it->low = round_down(buffer->memory, self->page_bytes);
    it->high = round_up(buffer->memory + buffer->bytes, self->page_bytes);
  }
  arena_set_access(self, arrays, READ_WRITE);
}

void arena_set_access(const arena *self, const array_list *arrays, page_access access) {
  EACH (it, *arrays) self->protect(it->low, it->high - it->low, access);
}

void arena_lock(const arena *self, const array_list *arrays) {
  EACH (it, *arrays)
    for (char *page = it->low, *end; page < it->high; page = end + self->page_bytes) {
      for (end = page; end < it->high && !arrays_count_written(arrays, end, self->page_bytes);)
        end += self->page_bytes;
      if (end > page) self->protect(page, end - page, READ_ONLY);
    }
}

const array *arrays_find(const array_list *arrays, const char *address) {
  EACH (it, *arrays)
    if (buffer_holds(it->buffer, address)) return it;
  return NULL;
}

size_t arrays_count_written(const array_list *arrays, const char *address, size_t size) {
  size_t count = 0;
  EACH (it, *arrays) {
    ptrdiff_t start = address - it->buffer->memory, end = start + (ptrdiff_t)size;
    if (end > (ptrdiff_t)it->buffer->bytes) end = (ptrdiff_t)it->buffer->bytes;
    for (ptrdiff_t at = start < 0 ? 0 : start; at < end; at++) count += !it->written || it->written[at];
  }
  return count;
}
