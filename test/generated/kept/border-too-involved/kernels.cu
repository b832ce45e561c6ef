#ifndef WRITE
#define WRITE(place) place
#endif
static __device__ unsigned long long noise(int i, int seed) {
  unsigned long long bits = (i + 1ull) * 0x9e3779b97f4a7c15 + seed * 0xd1342543de82ef95;
  return (bits ^ bits >> 29) * 0xbf58476d1ce4e5b9;
}
typedef unsigned Index;
extern "C" __global__ void set_i16(short *o, int n, int seed) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) WRITE(o[i]) = seed < 0 ? noise(i, seed) >> 62 : noise(i, seed) >> 48;
}
extern "C" __global__ void border0(short *out0, const short *in1, Index w, Index h, Index p, int k, float s) {
  for (int j = 0; j < 3; j++) {
    Index t = (blockIdx.x * 3 + j) * blockDim.x + threadIdx.x;
    if (t < w * h) {
      Index x = t % w, y = t / w, i = y * p + x;
      if (x >= 1 && x + 1 < w && y >= 1 && y + 1 < h) {
      }
      else {
        WRITE(out0[i]) = in1[i];
      }
    }
  }
}
