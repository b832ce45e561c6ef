// Idioms that clang refuses. Each thread block is one thread.
#include <cassert>
#include "three.h"
#ifndef NDEBUG
#error A macro is missing.
#endif

struct with_default { float value = 0; };
struct plain { float value; };
extern __shared__ plain dynamic;
template <class T> __device__ int first(T size) { return size.x; }

extern "C" __global__ void idioms(float *o) {
  auto grid = gridDim;
  o[0] = grid.x;
  o[1] = first(blockDim) + 1;
  o[2] = THREE;
  __shared__ with_default shared[2];
  shared[1].value = dynamic.value = FOUR;
  o[3] = shared[1].value;
  o[4] = dynamic.value + 1;
  unsigned lane;
  asm("mov.u32 %0, %laneid;" : "=r"(lane));
  o[5] = lane + 6;
  o[6] = __tanhf(o[6]) + 7;
#pragma unroll
  __nv_atomic_fetch_add(&o[7], 8.f, __NV_ATOMIC_RELAXED, __NV_THREAD_SCOPE_DEVICE);
}
