#ifndef WRITE
#define WRITE(place) place
#endif
/* The division by a run-time value makes the instance skip stale cells. */
extern "C" __global__ void smooth(const unsigned *a, unsigned *o, int w, int h, unsigned weight) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y, i = y * w + x;
  if (x > 0 && x < w - 1 && y > 0 && y < h - 1)
    WRITE(o[i]) = (a[i - 1] + a[i + 1] + a[i - w] + a[i + w] + weight * a[i]) / (weight + 4);
}
/* A Neumann boundary. */
extern "C" __global__ void edges(unsigned *a, int w, int h) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i > 0 && i < w - 1) WRITE(a[i]) = a[w + i], WRITE(a[(h - 1) * w + i]) = a[(h - 2) * w + i];
  if (i > 0 && i < h - 1) WRITE(a[i * w]) = a[i * w + 1], WRITE(a[i * w + w - 1]) = a[i * w + w - 2];
}
