/* A program that times its kernels with the processor's cycle counter. */
#include "scenes.cuh"

static void time_chain(unsigned *x) {
  unsigned long long start = __builtin_ia32_rdtsc();
  chain(x);
  printf("time passed: %d\n", __builtin_ia32_rdtsc() > start);
}

int main(int count, char **arguments) { return play({{"counter", time_chain}}, count, arguments); }
