/* The linker's --wrap sends each of kfuse's calls of NAME to __wrap_NAME. */
#include "heap.h"

#include "support/util.h"
#include <errno.h>
#include <search.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WRAPPED(name) __typeof__(name) __wrap_##name
WRAPPED(malloc);
WRAPPED(calloc);
WRAPPED(realloc);
WRAPPED(reallocarray);
WRAPPED(posix_memalign);
WRAPPED(strdup);
WRAPPED(strndup);
WRAPPED(asprintf);
WRAPPED(vasprintf);
WRAPPED(open_memstream);
WRAPPED(tsearch);
WRAPPED(free);

heap_controls heap;
static void *live[1 << 16];
static size_t live_count;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

size_t heap_live_count(void) { return live_count; }

static bool fails(void) {
  LOCKED(&lock);
  long call = ++heap.calls;
  bool failing =
      heap.failing_call && (call == heap.failing_call || (heap.persistent && call > heap.failing_call));
  if (failing) errno = ENOMEM;
  return failing;
}

static void *remember(void *block) {
  LOCKED(&lock);
  if (live_count == sizeof live / sizeof *live) abort();
  if (block) live[live_count++] = block;
  return block;
}

/* Blocks from other libraries are freed here too, and are not known. */
static void *forget(void *block) {
  LOCKED(&lock);
  size_t after = live_count;
  while (after && live[after - 1] != block) after--;
  if (after) live[after - 1] = live[--live_count];
  return block;
}

void *__wrap_malloc(size_t size) { return fails() ? NULL : remember(malloc(size)); }
void *__wrap_calloc(size_t count, size_t size) { return fails() ? NULL : remember(calloc(count, size)); }
void *__wrap_realloc(void *block, size_t size) {
  return fails() ? NULL : remember(realloc(forget(block), size));
}
void *__wrap_reallocarray(void *block, size_t count, size_t size) {
  return __wrap_realloc(block, count * size);
}
char *__wrap_strdup(const char *text) { return fails() ? NULL : remember(strdup(text)); }
char *__wrap_strndup(const char *text, size_t size) { return fails() ? NULL : remember(strndup(text, size)); }
void __wrap_free(void *block) { free(forget(block)); }

int __wrap_vasprintf(char **text, const char *format, va_list values) {
  int length = fails() ? -1 : vasprintf(text, format, values);
  if (length >= 0) remember(*text);
  return length;
}

int __wrap_asprintf(char **text, const char *format, ...) {
  va_list values;
  va_start(values, format);
  int length = __wrap_vasprintf(text, format, values);
  va_end(values);
  return length;
}

int __wrap_posix_memalign(void **block, size_t alignment, size_t size) {
  int error = fails() ? ENOMEM : posix_memalign(block, alignment, size);
  if (!error) remember(*block);
  return error;
}

FILE *__wrap_open_memstream(char **text, size_t *size) { return fails() ? NULL : open_memstream(text, size); }

void *__wrap_tsearch(const void *key, void **root, int (*compare)(const void *, const void *)) {
  return fails() ? NULL : tsearch(key, root, compare);
}
