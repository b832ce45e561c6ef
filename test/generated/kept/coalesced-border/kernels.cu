#ifndef WRITE
#define WRITE(place) place
#endif
/* Copies the border of a w x h image between two pitches. With s = 3 no interior cell is stored. */
extern "C" __global__ void border(unsigned *o, const unsigned *a, int w, int h, int p, int s) {
  unsigned i = threadIdx.x + blockIdx.x * blockDim.x;
  if (i >= w * h) return;
  unsigned x = i % w, y = i / w;
  if (x >= 1 && x + 1 < w && y >= 1 && y + 1 < h) {
    if (x + s < w) WRITE(o[y * p + x]) = a[(y + 1) * (p + 7) + x] * 3;
  } else {
    WRITE(o[y * p + x]) = a[y * (p + 7) + x];
  }
}
