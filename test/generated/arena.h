/* Device memory in which a stray access faults: slots with unmapped ranges between them, whose pages can be
 * made read-only. A page here is the least that a device can protect, which is 2 MiB on a GPU. */
#ifndef KFUSE_TEST_ARENA_H
#define KFUSE_TEST_ARENA_H

#include "job.h"

enum {
  SLOTS = 16,
  SLOT_BYTES = 4 << 20,
  SLOT_STRIDE = 2 * SLOT_BYTES,
  ARENA_BYTES = SLOTS * SLOT_STRIDE + SLOT_BYTES
};

typedef enum page_access { NO_ACCESS, READ_ONLY, READ_WRITE } page_access;

typedef struct arena {
  char *base;
  size_t page_bytes;
  void (*protect)(char *pages, size_t size, page_access access);
} arena;

static inline char *arena_slot(const arena *self, size_t slot) {
  return self->base + SLOT_BYTES + slot * SLOT_STRIDE;
}

/* A job's buffer, and what the reference does to it. */
typedef struct array {
  job_buffer *buffer;
  const char *initial;
  char *expected;
  const bool *written; /* for each byte; NULL if any may be written */
  char *low, *high;    /* its pages */
} array;

typedef LIST(array) array_list;

typedef enum placement {
  ALIGNED, /* each to 16 bytes, with an end of it or of its written part next to the edge of a page */
  EXACT,   /* the same, but aligned only to its elements, so that it touches the edge */
  ADJACENT /* back to back, so that a pointer just outside one is inside another */
} placement;

/* Gives each buffer its memory, which is writable. */
void arena_place(const arena *self, array_list *arrays, placement how, unsigned *seed);
/* Leaves writable only the pages that the reference writes to. */
void arena_lock(const arena *self, const array_list *arrays);
void arena_set_access(const arena *self, const array_list *arrays, page_access access);

/* The array that holds the byte, or NULL. */
const array *arrays_find(const array_list *arrays, const char *address);
/* How many of these bytes may be written. */
size_t arrays_count_written(const array_list *arrays, const char *address, size_t size);

#endif
