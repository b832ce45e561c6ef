/* The memory and control flow of one run of the compiler. Whatever is allocated or kept in a scope is
 * released when the scope ends, so any depth can refuse or fail by jumping out, and nothing leaks. A thread
 * uses the scope that it entered last. */
#ifndef KFUSE_JIT_SCOPE_H
#define KFUSE_JIT_SCOPE_H

#include "support/list.h"
#include "support/status.h"
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/param.h>

typedef void scope_task(void *context);

/* Runs `task` in a new scope. A refusal that no attempt catches becomes an error. */
KF_MUST_USE kf_status scope_run(scope_task *task, void *context);

typedef struct refusal {
  const char *reason; /* NULL if there was none */
  int buffer;         /* the buffer at fault, or -1 */
} refusal;

#define NO_REFUSAL ((refusal){.buffer = -1})
static inline refusal refusal_of(const char *reason) { return (refusal){.reason = reason, .buffer = -1}; }

/* Runs `task`, and returns its refusal. */
refusal attempt(scope_task *task, void *context);
/* Ends the innermost attempt. `reason` is a clause for the user. */
_Noreturn void refuse_over(int buffer, const char *reason);
_Noreturn void refuse(const char *reason);
#define TOO_INVOLVED "the index arithmetic is too involved to analyze"
#define OUT_OF_TIME "the time allowed for planning ran out"

/* The processor time that this thread has used. */
double thread_seconds(void);
/* Ends the run at the next poll once `flag` is set. */
void scope_watch(const _Atomic bool *flag);
/* Work is counted, so that a limit on it gives the same plan on every run, and bounds memory too. A unit is
 * one of isl's operations, or takes about as long. */
void scope_count_work(int64_t units);
double scope_work(void);
/* Counts what isl has done since the last call, and gives it a fresh allowance. */
void scope_count_isl_work(void);
/* Every poll refuses once the scope has done so much work in all, or has had so much of the thread's
 * processor time. INFINITY lifts a limit. */
void scope_set_limits(double work, double seconds);
/* Whether a poll has refused for that. */
bool scope_has_run_out(void);
/* Every yes-or-no question to isl polls. */
void scope_poll(void);

/* What the compiler's own logic guarantees. A breach ends the run, so that the launches run as recorded. */
#define INVARIANT(condition) ((condition) ? (void)0 : invariant_failed(#condition, __func__))
_Noreturn void invariant_failed(const char *condition, const char *function);
/* Ends the whole run if `status` is an error. */
void require(kf_status status);

struct isl_ctx *scope_isl(void);
/* Zeroed memory. */
__attribute__((returns_nonnull)) void *scope_allocate(size_t count, size_t size);
__attribute__((returns_nonnull)) void *scope_copy(const void *bytes, size_t size);
/* The text is memory of scope_resize. */
KF_PRINTF(1) char *scope_format(const char *format, ...);
/* Calls release(object) when the scope ends. */
void scope_defer(void *object, scope_task *release);

/* As realloc and free, for memory that grows or need not wait for the scope's end. */
__attribute__((returns_nonnull)) void *scope_resize(void *memory, size_t size);
void scope_free(void *memory);
/* A copy in such memory. */
__attribute__((returns_nonnull)) void *scope_lasting_copy(const void *bytes, size_t size);
/* Takes over all such memory that is not freed yet, so that it outlives the scope. */
typedef struct scope_memory scope_memory;
scope_memory *scope_take_memory(void);
void scope_release_memory(scope_memory *taken);

#define NEW(type, count) ((type *)scope_allocate(count, sizeof(type)))
#define CLONE(pointer) ((__typeof__(&*(pointer)))scope_copy(pointer, sizeof *(pointer)))

/* Lists in the scope's memory. */
void *scope_grow(void *items, int count, size_t size);
#define PUSH(list, ...)                                                                                      \
  do {                                                                                                       \
    __typeof__(*(list).at) pushed_ = __VA_ARGS__;                                                            \
    (list).at =                                                                                              \
        (__typeof__((list).at))scope_grow((void *)(list).at, (list).count, sizeof(__typeof__(pushed_)));     \
    (list).at[(list).count++] = pushed_;                                                                     \
  } while (0)
#define LASTING_COPY(list) scope_lasting_copy((list).at, LIST_BYTES(list))

typedef LIST(int) int_list;
typedef LIST(int64_t) number_list;
int list_find(int_list list, int value);
void sort_numbers(number_list list);

/* The slot for a result that depends only on `key`: NULL until the caller fills it. `owner` names the table.
 */
void **memo_slot(const char *owner, const int64_t *key, int length);
#define MEMO(...) memo_slot(__func__, (int64_t[]){__VA_ARGS__}, KF_COUNT(((int64_t[]){__VA_ARGS__})))
/* The value of `expression`, evaluated once for each key. If isl gave up on it, it is not tried again. A
 * function can have one of these for each key length. */
#define REMEMBERED(expression, ...)                                                                          \
  __extension__({                                                                                            \
    void **slot_ = MEMO(__VA_ARGS__);                                                                        \
    if (memo_begin(slot_)) {                                                                                 \
      __typeof__(expression) result_ = (expression);                                                         \
      *slot_ = scope_copy((const void *)&result_, sizeof(__typeof__(result_)));                              \
    }                                                                                                        \
    *(__typeof__(expression) *)*slot_;                                                                       \
  })
/* Whether the slot is still to be filled. */
bool memo_begin(void **slot);

static inline int64_t floor_divide(int64_t a, int64_t b) { return a / b - (a % b < 0); }
static inline int64_t ceil_divide(int64_t a, int64_t b) { return -floor_divide(-a, b); }
static inline int64_t round_up(int64_t a, int64_t b) { return ceil_divide(a, b) * b; }
static inline int64_t common_divisor(int64_t a, int64_t b) { return b ? common_divisor(b, a % b) : a; }
/* The largest power of two, up to `most`, that divides `value`. */
static inline int64_t alignment_of(int64_t value, int64_t most) { return (value | most) & -(value | most); }

#endif
