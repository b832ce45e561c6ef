// Idioms that nvcc accepts, and clang too once it is told to. Each thread block is one thread.
#if __CUDACC_VER_MAJOR__ < 12
#error The toolkit's version is missing.
#endif
#define FORMAT "d"

extern "C" __global__ void idioms(float *o) {
  int2 narrowed = {threadIdx.x + 1, 0};
  register float kept = 2;
  o[0] = narrowed.x;
  o[1] = kept;
  o[2] = sizeof "%"FORMAT;
}
