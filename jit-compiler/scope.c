#include "scope.h"

#include <isl/ctx.h>
#include <isl/options.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <xxhash.h>

#define uthash_malloc(size) scope_allocate(1, size)
#define uthash_free(pointer, size) ((void)0)
#define HASH_FUNCTION(key, length, hash) ((hash) = (unsigned)XXH3_64bits(key, length))
#include <uthash.h>
#include <utlist.h>

/* For one isl call. The hardest question about a 3-D stencil needs a tenth of it. */
enum { ISL_ALLOWANCE = 60000, FEWEST_COUNTED = 4, CHUNK_BYTES = 64 << 10 };
/* Reading a thread's clock is a system call. */
enum { POLLS_PER_READING = 32 };
/* Of the scope's own memory. isl keeps about half as much for each of its operations. */
enum { BYTES_PER_WORK = 64 };

static const double WORK_PER_LOOKUP = 0.2;

typedef struct chunk {
  struct chunk *previous;
  max_align_t bytes[];
} chunk;

struct scope_memory {
  scope_memory *prev, *next;
  max_align_t bytes[];
};

typedef struct deferred {
  struct deferred *previous;
  void *object;
  scope_task *release;
} deferred;

typedef struct memo {
  UT_hash_handle hh;
  void *result;       /* its own address while it is being filled, and after isl gave up on it */
  struct memo *outer; /* the one begun before it */
  int64_t key[];
} memo;

static _Thread_local struct scope {
  chunk *chunks;
  char *free_bytes;
  size_t free_size;
  scope_memory *resizable;
  deferred
      *deferred; /* the first is blank and allocated ahead, so that running out of memory loses nothing */
  memo *memos;
  isl_ctx *isl;
  jmp_buf *run, *attempt;
  refusal refusal;
  kf_status error;
  const _Atomic bool *cancelled;
  double work, most_work;
  double start, deadline; /* on the thread's clock */
  unsigned polls;
  bool is_late, has_run_out;
  memo *unfinished; /* the last to be begun within the attempts under way; it may be finished by now */
} scope;

static void add_blank_record(void) {
  scope.deferred = CLONE((&(deferred){.previous = scope.deferred, .release = free}));
}

kf_status scope_run(scope_task *task, void *context) {
  jmp_buf escape;
  isl_ctx *isl = isl_ctx_alloc();
  if (!isl) return kf_out_of_memory();
  const struct scope outer = scope;
  scope = (struct scope){
      .isl = isl, .run = &escape, .most_work = INFINITY, .start = thread_seconds(), .deadline = INFINITY};
  isl_options_set_on_error(scope.isl, ISL_ON_ERROR_CONTINUE);
  isl_ctx_set_max_operations(scope.isl, ISL_ALLOWANCE);
  if (!setjmp(escape)) {
    add_blank_record();
    task(context);
  }
  for (deferred *item = scope.deferred; item; item = item->previous) item->release(item->object);
  isl_ctx_free(scope.isl);
  scope_release_memory(scope.resizable);
  while (scope.chunks) {
    chunk *previous = scope.chunks->previous;
    free(scope.chunks);
    scope.chunks = previous;
  }
  kf_status error = scope.error;
  scope = outer;
  return error;
}

/* isl does not tell its count, but its allocator fails once that has reached the allowance. */
static bool isl_has_done(unsigned long operations) {
  isl_ctx_set_max_operations(scope.isl, operations);
  void *byte = isl_malloc_or_die(scope.isl, 1);
  free(byte);
  return !byte;
}

void scope_count_isl_work(void) {
  unsigned long done = FEWEST_COUNTED;
  while (done <= ISL_ALLOWANCE && isl_has_done(2 * done)) done *= 2;
  scope.work += M_SQRT2 * (double)done;
  isl_ctx_set_max_operations(scope.isl, ISL_ALLOWANCE);
  isl_ctx_reset_operations(scope.isl);
  isl_ctx_reset_error(scope.isl);
}

refusal attempt(scope_task *task, void *context) {
  jmp_buf escape, *outer = scope.attempt;
  memo *begun_before = scope.unfinished;
  scope.attempt = &escape;
  if (!setjmp(escape)) {
    task(context);
    scope.refusal = NO_REFUSAL;
  }
  /* What was cut short only for lack of time can still be had later. */
  for (; scope.unfinished != begun_before; scope.unfinished = scope.unfinished->outer)
    if (scope.is_late && scope.unfinished->result == &scope.unfinished->result)
      scope.unfinished->result = NULL;
  scope.attempt = outer;
  scope_count_isl_work();
  return scope.refusal;
}

_Noreturn static void end_run(kf_status error) {
  scope.error = error;
  longjmp(*scope.run, 1);
}

void refuse_over(int buffer, const char *reason) {
  if (!scope.attempt) end_run(kf_fail(KF_INTERNAL, "%s", reason));
  scope.refusal = (refusal){.reason = reason, .buffer = buffer};
  longjmp(*scope.attempt, 1);
}

void refuse(const char *reason) { refuse_over(-1, reason); }

void require(kf_status status) {
  if (status) end_run(status);
}

void invariant_failed(const char *condition, const char *function) {
  end_run(kf_fail(KF_INTERNAL, "%s: the invariant '%s' does not hold", function, condition));
}

void scope_watch(const _Atomic bool *flag) { scope.cancelled = flag; }

double thread_seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

void scope_count_work(int64_t units) { scope.work += (double)units; }

double scope_work(void) { return scope.work; }

void scope_set_limits(double work, double seconds) {
  scope.most_work = work, scope.deadline = scope.start + seconds;
  scope.is_late = thread_seconds() > scope.deadline;
}

bool scope_has_run_out(void) { return scope.has_run_out; }

void scope_poll(void) {
  if (scope.cancelled && *scope.cancelled) end_run(kf_fail(KF_INVALID_STATE, "planning was cancelled"));
  if (!isinf(scope.deadline) && ++scope.polls % POLLS_PER_READING == 0)
    scope.is_late = thread_seconds() > scope.deadline;
  scope.is_late |= scope.work > scope.most_work;
  scope.has_run_out |= scope.is_late;
  if (scope.is_late) refuse(OUT_OF_TIME);
}

isl_ctx *scope_isl(void) { return scope.isl; }

void *scope_allocate(size_t count, size_t size) {
  size_t bytes = roundup(count * size + 1, sizeof(max_align_t));
  scope.work += (double)bytes / BYTES_PER_WORK;
  if (bytes > scope.free_size) {
    size_t capacity = MAX(bytes, (size_t)CHUNK_BYTES);
    chunk *fresh = calloc(1, sizeof *fresh + capacity);
    if (!fresh) end_run(kf_out_of_memory());
    fresh->previous = scope.chunks;
    scope.chunks = fresh;
    if (bytes == capacity) return fresh->bytes;
    scope.free_bytes = (char *)fresh->bytes;
    scope.free_size = capacity;
  }
  scope.free_size -= bytes;
  scope.free_bytes += bytes;
  return scope.free_bytes - bytes;
}

void *scope_copy(const void *bytes, size_t size) {
  void *copy = scope_allocate(1, size);
  return size ? memcpy(copy, bytes, size) : copy;
}

static scope_memory *header_of(void *memory) { return memory ? (scope_memory *)memory - 1 : NULL; }

void *scope_resize(void *memory, size_t size) {
  scope_memory *old = header_of(memory);
  if (old) DL_DELETE(scope.resizable, old);
  scope_memory *resized = realloc(old, sizeof *resized + size);
  if (!resized) {
    free(old);
    end_run(kf_out_of_memory());
  }
  DL_PREPEND(scope.resizable, resized);
  return resized->bytes;
}

void *scope_lasting_copy(const void *bytes, size_t size) {
  void *copy = scope_resize(NULL, size);
  return size ? memcpy(copy, bytes, size) : copy;
}

void scope_free(void *memory) {
  scope_memory *header = header_of(memory);
  if (header) DL_DELETE(scope.resizable, header);
  free(header);
}

scope_memory *scope_take_memory(void) {
  scope_memory *taken = scope.resizable;
  scope.resizable = NULL;
  return taken;
}

void scope_release_memory(scope_memory *taken) {
  for (scope_memory *next; taken; taken = next) {
    next = taken->next;
    free(taken);
  }
}

char *scope_format(const char *format, ...) {
  va_list values;
  va_start(values, format);
  size_t size = (size_t)vsnprintf(NULL, 0, format, values) + 1;
  va_end(values);
  char *text = scope_resize(NULL, size);
  va_start(values, format);
  (void)vsnprintf(text, size, format, values);
  va_end(values);
  return text;
}

void scope_defer(void *object, scope_task *release) {
  scope.deferred->object = object;
  scope.deferred->release = release;
  add_blank_record();
}

void *scope_grow(void *items, int count, size_t size) {
  if (count & (count - 1)) return items;
  void *larger = scope_allocate(MAX(2 * count, 1), size);
  return count ? memcpy(larger, items, count * size) : larger;
}

int list_find(int_list list, int value) {
  for (int i = 0; i < list.count; i++)
    if (list.at[i] == value) return i;
  return -1;
}

static int ascending(const void *a, const void *b) {
  return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b);
}

void sort_numbers(number_list list) {
  if (list.count) qsort(list.at, list.count, sizeof *list.at, ascending);
}

void **memo_slot(const char *owner, const int64_t *key, int length) {
  size_t size = (length + 1) * sizeof *key;
  int64_t owned_key[length + 1];
  owned_key[0] = (intptr_t)owner;
  memcpy(owned_key + 1, key, size - sizeof *key);
  scope.work += WORK_PER_LOOKUP;
  memo *entry = NULL;
  HASH_FIND(hh, scope.memos, owned_key, size, entry);
  if (!entry) {
    entry = scope_allocate(1, sizeof *entry + size);
    memcpy(entry->key, owned_key, size);
    HASH_ADD(hh, scope.memos, key, size, entry);
  }
  return &entry->result;
}

bool memo_begin(void **slot) {
  if (*slot == (void *)slot) refuse(TOO_INVOLVED);
  if (*slot) return false;
  memo *entry = (memo *)((char *)slot - offsetof(memo, result));
  entry->result = (void *)slot;
  entry->outer = scope.unfinished;
  scope.unfinished = entry;
  return true;
}
