// The same few computations, written in the many ways that people and compilers write them.
#include <cassert>
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cstdio>
#define KERNEL extern "C" __global__ void
namespace cg = cooperative_groups;

static __device__ int gx() { return blockIdx.x * blockDim.x + threadIdx.x; }
KERNEL noise(float *o, int n, unsigned seed) {
  unsigned v = (gx() + seed * 7919u) * 2654435761u;
  if (gx() < n) o[gx()] = ((v ^ v >> 15) * 2246822519u >> 8) * 0x1p-24f;
}

KERNEL plain(const float *a, float *o, int n) { if (gx() < n) o[gx()] = a[gx()] * 3 + 1; }
KERNEL wide_index(const float *a, float *o, size_t n) {
  size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) o[i] = a[i] - 2;
}
KERNEL unsigned_range(const float *a, float *o, unsigned n) {
  unsigned i = __umul24(blockIdx.x, blockDim.x) + threadIdx.x;
  if (i - 1 < n - 2) o[i] = a[i - 1] + a[i + 1];
  else if (i < n) o[i] = 0;
}
KERNEL unrolled(const float *a, float *o, int n) {
  int first = blockIdx.x * blockDim.x * 4 + threadIdx.x;
#pragma unroll
  for (int j = 0; j < 4; j++)
    if (first + j * (int)blockDim.x < n) o[first + j * blockDim.x] = a[first + j * blockDim.x] * 0.5f;
}
KERNEL unrolled_stride(const float *a, float *o, int n) {
#pragma unroll 4
  for (int i = gx(); i < n; i += gridDim.x * blockDim.x) o[i] = a[i] + i;
}
// With its branch, this loop keeps nvcc's form: a remainder loop, and then the unrolled one.
KERNEL remainder_first(const float *a, float *o, int length, int negate) {
  for (int j = 0; j < length; j++) {
    int i = j * gridDim.x * blockDim.x + gx();
    if (negate) o[i] = -a[i] * j;
    else o[i] = a[i] + j;
  }
}
KERNEL walking(const float *a, float *o, int n) {
  size_t step = (size_t)gridDim.x * blockDim.x;
  const float *end = a + n;
  for (a += gx(), o += gx(); a < end; a += step, o += step) *o = *a * *a;
}
KERNEL running_sum(const float *a, float *o, int length, int rows) {
  if (gx() >= rows) return;
  float sum = 0, *to = o + gx() * length;
  for (const float *from = a + gx() * length, *end = from + length; from != end;) *to++ = sum += *from++;
}
KERNEL by_width(const float *a, float *o, int width, int pitch, int n) {
  int row = gx() / width, column = gx() % width;
  if (gx() < n) o[row * pitch + column] = a[row * pitch + column] + row - column;
}
KERNEL vector4(const float4 *a, float4 *o, int n) {
  if (gx() >= n) return;
  float4 v = a[gx()];
  o[gx()] = make_float4(v.w, v.x * v.y, v.z + 1, -v.y);
}
KERNEL pairs(const float2 *a, float2 *o, int n) {
  if (gx() < n) o[gx()] = make_float2(a[gx()].x * a[gx()].y, a[gx()].x - a[gx()].y);
}
struct Twice {
  __device__ float operator()(float v) const { return v + v; }
};
template <class F, int each> __global__ void apply(const float *a, float *o, int n) {
  for (int j = 0; j < each; j++)
    if (gx() * each + j < n) o[gx() * each + j] = F()(a[gx() * each + j]);
}
template __global__ void apply<Twice, 2>(const float *, float *, int);
KERNEL functions(const float *a, float *o, int n) {
  if (gx() < n) o[gx()] = powf(a[gx()] + 1, 1.7f) + sinf(a[gx()] * 1e6f) + (float)sin((double)a[gx()]);
}
KERNEL checked(const float *a, float *o, int n) {
  assert(n > 0);
  if (gx() >= n) return;
  assert(a[gx()] > -100);
  o[gx()] = a[gx()] + 5;
}
KERNEL talkative(const float *a, float *o, int n) {
  if (gx() < n && (o[gx()] = a[gx()]) < -100) printf("%d is small\n", gx());
}
KERNEL steered(const float *a, const float *wind, float *o, int w, int h) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y, i = y * w + x;
  if (x > 0 && y > 0 && x < w - 1 && y < h - 1) o[i] = a[i + (wind[i] > 0.5f ? -1 : 1)];
}
KERNEL optional(const float *a, const float *bias, float *o, int n) {
  if (gx() < n) o[gx()] = bias ? a[gx()] + bias[gx()] : a[gx()];
}
KERNEL branches(const float *a, float *o, int n) {
  if (gx() >= n) return;
  switch (gx() % 3) {
  case 0: o[gx()] = a[gx()]; break;
  case 1: o[gx()] = sqrtf(fabsf(a[gx()])); break;
  default: o[gx()] = a[gx()] > 0.5f ? 1 / a[gx()] : 7;
  }
}
KERNEL group_sum(const float *a, float *o, int n) {
  auto warp = cg::tiled_partition<32>(cg::this_thread_block());
  float sum = cg::reduce(warp, gx() < n ? a[gx()] : 0, cg::plus<float>());
  if (gx() < n) o[gx()] = sum - a[gx()];
}
KERNEL lockstep_sum(const float *a, float *o) {
  __shared__ float part[64];
  volatile float *live = part;
  part[threadIdx.x] = a[gx()];
  __syncthreads();
  if (threadIdx.x < 32)
    for (int step = 32; step; step /= 2) {
      float sum = live[threadIdx.x] + live[threadIdx.x + step];
      __syncwarp();
      live[threadIdx.x] = sum;
      __syncwarp();
    }
  __syncthreads();
  o[gx()] = a[gx()] / part[0];
}
KERNEL product(const float *a, const float *b, float *c, int n) {
  __shared__ float left[16][16], right[16][32];
  int row = blockIdx.y * 16 + threadIdx.y, column = blockIdx.x * 32 + threadIdx.x;
  float sums[2] = {};
  for (int base = 0; base < n; base += 16) {
    left[threadIdx.y][threadIdx.x] = a[row * n + base + threadIdx.x];
    for (int j = 0; j < 2; j++) right[threadIdx.y][threadIdx.x + 16 * j] = b[(base + threadIdx.y) * n + column + 16 * j];
    __syncthreads();
    for (int k = 0; k < 16; k++)
      for (int j = 0; j < 2; j++) sums[j] += left[threadIdx.y][k] * right[k][threadIdx.x + 16 * j];
    __syncthreads();
  }
  for (int j = 0; j < 2; j++) c[row * n + column + 16 * j] = sums[j];
}
KERNEL large_shared(const float *a, float *o) {
  extern __shared__ float room[];
  room[threadIdx.x * 200] = a[gx()];
  __syncthreads();
  o[gx()] = room[(threadIdx.x ^ 65) * 200];
}
KERNEL many_scalars(float *o, float a, float b, float c, float d, float e, float f, float g, float h, int n) {
  if (gx() < n) o[gx()] = (((o[gx()] * a + b) * c + d) * e + f) * g + h;
}
KERNEL narrow(const float *a, float *o, int n) { if (gx() < n) o[gx()] = a[(gx() * 0x1000001u + 9u) / 0x1000001u]; }
KERNEL reverse(const float *a, float *o, int n) { if (gx() < n) o[gx()] = a[n - 1 - gx()]; }
KERNEL carried(const float *a, float *o, int n) {
  int step = gridDim.x * blockDim.x;
  for (int i = gx(); i < n; i += step) o[i] = a[i] + (i >= step ? o[i - step] : 0);
}
KERNEL leave_early(const float *a, float *o) {
  __shared__ float tile[128];
  if (threadIdx.x >= 64) return;
  tile[threadIdx.x] = a[gx()];
  __syncthreads();
  o[gx()] = tile[63 - threadIdx.x];
}
KERNEL position(const float *a, int *at, int n) {
  if (gx() < n) at[gx()] = a[gx()] * 1000;
}
KERNEL look_up_next(const int *at, const float *table, float *o, int n) {
  if (gx() < n - 1) o[gx()] = table[at[gx() + 1]];
}

// Steps of time loops, which take the turn as an argument.
KERNEL driven(const float *a, float *o, const float *source, int t, int n) {
  if (gx() == 0) o[0] = source[t];
  else if (gx() < n - 1) o[gx()] = a[gx() - 1] + a[gx() + 1];
}
KERNEL two_levels(float *u, int t, int n) {
  if (gx() > 0 && gx() < n - 1) u[(~t & 1) * n + gx()] = u[(t & 1) * n + gx() - 1] + u[(t & 1) * n + gx() + 1];
}
KERNEL three_levels(float *u, int t, int n) {
  if (gx() < n) u[(t + 1) % 3 * n + gx()] = u[t % 3 * n + gx()] * 2 - u[(t + 2) % 3 * n + gx()];
}
KERNEL by_colour(float *u, int t, int w, int h) {
  int x = gx(), y = blockIdx.y * blockDim.y + threadIdx.y, i = y * w + x;
  if (x > 0 && x < w - 1 && y > 0 && y < h - 1 && (x + y + t) % 2 == 1) u[i] = u[i - 1] + u[i + w];
}
KERNEL by_pivot(float *u, int k, int n) { if (gx() < n && gx() != k) u[gx()] += u[k]; }

// Each block has a chunk of its own.
KERNEL chunked(const float *a, float *o, int chunk, int n) {
  for (int i = blockIdx.x * chunk + threadIdx.x; i < min(n, (int)(blockIdx.x + 1) * chunk); i += blockDim.x)
    o[i] = a[i] * 3 + 1;
}
KERNEL chunked_unsigned(const float *a, float *o, int chunk, int n) {
  for (int i = blockIdx.x * chunk + threadIdx.x; i < min(n, (blockIdx.x + 1) * chunk); i += blockDim.x)
    o[i] = a[i] * 3 + 1;
}
KERNEL chunked_evenly(const float *a, float *o, size_t n) {
  size_t chunk = (n + gridDim.x - 1) / gridDim.x, first = blockIdx.x * chunk;
  size_t end = first + chunk < n ? first + chunk : n;
  for (size_t i = first + threadIdx.x; i < end; i += blockDim.x) o[i] = a[i] - 2;
}
KERNEL chunked_from_zero(const float *a, float *o, int chunk, int n) {
  a += blockIdx.x * chunk, o += blockIdx.x * chunk;
  for (int i = threadIdx.x; i < chunk && (int)blockIdx.x * chunk + i < n; i += blockDim.x) o[i] = a[i] * 0.5f;
}

// Each of 16 x 16 threads sums T x T elements: next to each other, or else 16 apart.
template <int T, bool STAGED, bool SPREAD> __global__ void tiled_product(const float *a, const float *b, float *c, int m, int n, int depth) {
  constexpr int SIDE = 16 * T, STEP = SPREAD ? 16 : 1;
  __shared__ float left[8][STAGED ? SIDE : 1], right[8][STAGED ? SIDE : 1];
  int y = threadIdx.y * (SPREAD ? 1 : T), x = threadIdx.x * (SPREAD ? 1 : T);
  int top = blockIdx.y * SIDE, first = blockIdx.x * SIDE;
  float sums[T][T] = {};
  for (int k = 0; k < depth; k += STAGED ? 8 : 1) {
    if (STAGED) {
      for (int i = threadIdx.y * 16 + threadIdx.x; i < 8 * SIDE; i += 256) {
        left[i % 8][i / 8] = top + i / 8 < m && k + i % 8 < depth ? a[(top + i / 8) * depth + k + i % 8] : 0;
        right[i / SIDE][i % SIDE] = first + i % SIDE < n && k + i / SIDE < depth ? b[(k + i / SIDE) * n + first + i % SIDE] : 0;
      }
      __syncthreads();
    }
    for (int s = 0; s < (STAGED ? 8 : 1); s++) {
      float u[T], v[T];
#pragma unroll
      for (int i = 0; i < T; i++) {
        u[i] = STAGED ? left[s][y + i * STEP] : top + y + i * STEP < m ? a[(top + y + i * STEP) * depth + k] : 0;
        v[i] = STAGED ? right[s][x + i * STEP] : first + x + i * STEP < n ? b[k * n + first + x + i * STEP] : 0;
      }
#pragma unroll
      for (int i = 0; i < T * T; i++) sums[i / T][i % T] = fmaf(u[i / T], v[i % T], sums[i / T][i % T]);
    }
    if (STAGED) __syncthreads();
  }
#pragma unroll
  for (int i = 0; i < T * T; i++) {
    int row = top + y + i / T * STEP, column = first + x + i % T * STEP;
    if (row < m && column < n) c[row * n + column] = sums[i / T][i % T];
  }
}
#define PRODUCT(...) template __global__ void tiled_product<__VA_ARGS__>(const float *, const float *, float *, int, int, int);
PRODUCT(4, false, false) PRODUCT(4, true, false) PRODUCT(8, true, true)
KERNEL add_bias(const float *a, const float *bias, float *o, int width, int n) {
  if (gx() < n) o[gx()] = fmaxf(a[gx()] + bias[gx() % width], 0);
}

// Little memory for its arithmetic, where doubles are slow.
KERNEL diffuse(const double *a, double *o, int w, int h) {
  int x = gx(), y = blockIdx.y * blockDim.y + threadIdx.y, i = y * w + x;
  if (x > 0 && x < w - 1 && y > 0 && y < h - 1) o[i] = (a[i - 1] * a[i + 1] + a[i - w] * a[i + w]) / (a[i] + 2);
}
