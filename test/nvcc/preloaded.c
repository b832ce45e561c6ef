/* Another preloaded library, which replaces the same functions as the shim. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

time_t time(time_t *result) { return result ? (*result = 1234) : 1234; } // NOLINT(readability-inconsistent-*)

/* As jemalloc and the sanitizers do, on whatever thread allocates. */
void *__libc_malloc(size_t size);
void *malloc(size_t size) { // NOLINT(readability-inconsistent-*)
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return __libc_malloc(size);
}

void *dlsym(void *library, const char *name) { // NOLINT(readability-inconsistent-*)
  static const int answer = 42;
  if (strcmp(name, "the_answer") == 0) return (void *)&answer;
  return ((__typeof__(dlsym) *)dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5"))(library, name);
}
