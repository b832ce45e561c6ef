// Prints 1 if an open multiplication and subtraction were contracted, and 0 if not.
#include <cstdio>

// 4097 squared is 1 more than the nearest float.
__global__ void residue(float *out, float x) {
  asm("mul.f32 %0, %0, %0; sub.f32 %0, %0, 16785408.0;" : "+f"(x));
  *out = x;
}

__global__ void copy(float *out, const float *in) { *out = *in; }

int main() {
  float *cells, result = -1;
  cudaMalloc(&cells, 2 * sizeof(float));
  residue<<<1, 1>>>(cells, 4097);
  copy<<<1, 1>>>(cells + 1, cells);
  cudaMemcpy(&result, cells + 1, sizeof result, cudaMemcpyDeviceToHost);
  printf("residue %g\n", result);
}
