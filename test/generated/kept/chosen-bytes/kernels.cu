#ifndef WRITE
#define WRITE(place) place
#endif
#ifdef __clang__
#pragma clang fp contract(off)
#endif
static __device__ unsigned long long noise(int i, int seed) {
  unsigned long long bits = (i + 1ull) * 0x9e3779b97f4a7c15 + seed * 0xd1342543de82ef95;
  return (bits ^ bits >> 29) * 0xbf58476d1ce4e5b9;
}
typedef int Index;
extern "C" __global__ void set_u8(unsigned char *o, int n, int seed) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) WRITE(o[i]) = seed < 0 ? noise(i, seed) >> 62 : noise(i, seed) >> 56;
}
extern "C" __global__ void boundary1(unsigned char *both0, Index w, Index h, Index d, Index p, int k, float s) {
  const Index n = p * h * d;
  Index u = blockIdx.x * blockDim.x + threadIdx.x;
  Index v = blockIdx.y * blockDim.y + threadIdx.y;
  if (u > 0 && u < h - 1 && v > 0 && v < d - 1) {
    WRITE(both0[(v * h + u) * p + 0]) = both0[(v * h + u) * p + (w - 2)];
    WRITE(both0[(v * h + u) * p + (w - 1)]) = both0[(v * h + u) * p + 1];
  }
}
extern "C" __global__ void swap0(unsigned char *both0, unsigned char *both1, Index w, Index h, Index d, Index p, int k, float s) {
  const Index n = p * h * d;
  Index x = blockIdx.x * blockDim.x + threadIdx.x;
  Index y = blockIdx.y * blockDim.y + threadIdx.y;
  Index z = blockIdx.z * blockDim.z + threadIdx.z;
  if (!(x < w && y < h && z < d)) return;
  Index i = (z * h + y) * p + x;
  unsigned char old = both0[i];
  WRITE(both0[i]) = both1[i];
  WRITE(both1[i]) = old;
}
