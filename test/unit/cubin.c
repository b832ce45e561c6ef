/* Reads the resources of cubins that nvcc made from stack.cu. Usage: kfuse-cubin CUBIN... */
#include "cache/cubin.h"
#include "support/file.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>
#include <stdlib.h>

enum { STACK_BYTES = 400, MOST_REGISTERS = 24 };

static void a_cubin_states_its_resources_unless_it_is_cut_short(void **state) {
  for (char **path = *state; *path; path++) {
    char *cubin;
    size_t size;
    assert_null(kf_read_file(*path, INT32_MAX, &cubin, &size));
    kfjit_resources stated;
    assert_true(cubin_resources(cubin, size, &stated));
    assert_in_range(stated.registers, 4, MOST_REGISTERS);
    assert_in_range(stated.local_bytes, STACK_BYTES, 2 * STACK_BYTES);
    for (size_t cut = 0; cut < size / 2; cut++) assert_false(cubin_resources(cubin, cut, &stated));
    free(cubin);
  }
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test_prestate(a_cubin_states_its_resources_unless_it_is_cut_short, (void *)(argv + 1))};
  return argc < 2 || cmocka_run_group_tests(tests, NULL, NULL);
}
