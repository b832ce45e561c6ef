#ifndef WRITE
#define WRITE(place) place
#endif
// Two periodic 3-D stencils and a swap, repeated.
constexpr int N = 32;
typedef double Field[N][N];
#define CELL unsigned x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y, z = blockIdx.z * blockDim.z + threadIdx.z; \
  if (x >= N || y >= N || z >= N) return
__device__ int up(int i) { return i + 1 > N - 1 ? 0 : i + 1;
}
__device__ int down(int i) { return i - 1 < 0 ? N - 1 : i - 1;
}
__device__ double around(const Field *a, double h, int x, int y, int z) {
  return (a[z][y][up(x)] + a[z][y][down(x)]) / h + (a[z][up(y)][x] + a[z][down(y)][x]) / h + (a[up(z)][y][x] + a[down(z)][y][x]) / h;
}
extern "C" __global__ void potential(const Field *c, Field *p, double h) { CELL; WRITE(p[z][y][x]) = around(c, h, x, y, z);
}
extern "C" __global__ void energy(const Field *c, Field *e, double h) { CELL; WRITE(e[z][y][x]) = around(c, 2 * h, x, y, z) / c[z][y][x];
}
extern "C" __global__ void advance(Field *next, const Field *c, const Field *p, double h) { CELL; WRITE(next[z][y][x]) = (c[z][y][x] + around(p, h, x, y, z)) / 2;
}
extern "C" __global__ void trade(Field *a, Field *b) { CELL; double t = a[z][y][x]; WRITE(a[z][y][x]) = b[z][y][x], WRITE(b[z][y][x]) = t;
}
