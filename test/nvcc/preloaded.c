/* Another preloaded library, which replaces the same functions as the shim. */
#include <dlfcn.h>
#include <string.h>
#include <time.h>

time_t time(time_t *result) { return result ? (*result = 1234) : 1234; } // NOLINT(readability-inconsistent-*)

void *dlsym(void *library, const char *name) { // NOLINT(readability-inconsistent-*)
  static const int answer = 42;
  if (strcmp(name, "the_answer") == 0) return (void *)&answer;
  return ((__typeof__(dlsym) *)dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5"))(library, name);
}
