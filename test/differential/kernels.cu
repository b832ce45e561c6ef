// Kernels whose indices follow their arguments, so that a generator can make every kind of access from them.
// Results are hashes of the inputs: any wrong element shows in all that comes after it.
#define KERNEL extern "C" __global__ void
typedef unsigned char u8;
typedef unsigned u32;
typedef unsigned long long u64;

static __device__ int gx() { return blockIdx.x * blockDim.x + threadIdx.x; }
static __device__ int gy() { return blockIdx.y * blockDim.y + threadIdx.y; }
static __device__ int gz() { return blockIdx.z * blockDim.z + threadIdx.z; }
template <class T> static __device__ T mix(T a, T b, u32 k) { return a * 3 + (b ^ (b >> 3)) * 5 + k; }
template <> __device__ float mix(float a, float b, u32 k) { return (a * 0.375f - b) * 0.5f + (k & 7); }
template <class T> static __device__ bool odd(T v) { return v & 4; }
template <> __device__ bool odd(float v) { return v > 1; }

enum { GUARD, CLAMP, WRAP, ZERO };
static __device__ int edge(int i, int n, int mode) {
  return mode == CLAMP ? min(max(i, 0), n - 1) : mode == WRAP ? (i + n) % n : i;
}
static __device__ bool outside(int i, int n) { return i < 0 || i >= n; }

// Small floats and arbitrary bytes at once: the exponent stays moderate under either reading.
KERNEL noise(u32 *o, int n, u32 seed) {
  u32 v = (gx() + seed * 7919u) * 2654435761u;
  if (gx() < n) o[gx()] = ((v ^ v >> 15) * 2246822519u & 0x80ffffffu) | 0x3f000000u;
}

#define FOR_TYPE(T)                                                                                          \
  KERNEL map_##T(const T *a, const T *b, T *o, int sa, int so, u32 k, int low, int n) {                      \
    int i = gx();                                                                                            \
    if (i >= low && i < n) o[i * so] = mix(a[i * sa], b[i], k);                                              \
  }                                                                                                          \
  KERNEL strided_##T(const T *a, const T *b, T *o, u32 k, u64 n) {                                           \
    for (u64 i = gx(); i < n; i += gridDim.x * blockDim.x) o[i] = mix(a[i], b[i], k + (u32)i);               \
  }                                                                                                          \
  KERNEL chunks_##T(const T *a, T *o, int length, int carry, int n) {                                        \
    const T *from = a + gx() * length, *end = a + min(gx() * length + length, n);                            \
    T last = 1;                                                                                              \
    for (T *to = o + gx() * length; from < end; from++, to++) last = *to = mix(*from, carry ? last : T(2), 1); \
  }                                                                                                          \
  KERNEL masked_##T(const T *a, T *o, u32 k, int n) {                                                        \
    if (gx() < n && odd(a[gx()])) o[gx()] = mix(a[gx()], a[gx()], k + threadIdx.x);                          \
  }                                                                                                          \
  KERNEL swap_##T(T *a, T *b, int distance, int n) {                                                         \
    if (gx() >= n) return;                                                                                   \
    T kept = a[gx()];                                                                                        \
    a[gx()] = b[gx() + distance];                                                                            \
    b[gx() + distance] = kept;                                                                               \
  }                                                                                                          \
  KERNEL line_##T(const T *a, T *o, int d0, int d1, int mode, u32 k, int n) {                                \
    int i = gx(), p = edge(i + d0, n, mode), q = edge(i + d1, n, mode);                                      \
    if (i >= n || (mode == GUARD && (outside(p, n) || outside(q, n)))) return;                               \
    o[i] = mix(outside(p, n) ? T(0) : a[p], outside(q, n) ? T(0) : a[q], k);                                 \
  }                                                                                                          \
  KERNEL plane_##T(const T *a, T *o, int dx, int dy, int ex, int ey, int mode, int add, int flat, u32 k,     \
                   int w, int h, int pa, int po) {                                                           \
    int x = flat ? gx() % w : gx(), y = flat ? gx() / w : gy();                                              \
    int x0 = edge(x + dx, w, mode), y0 = edge(y + dy, h, mode), x1 = edge(x + ex, w, mode),                  \
        y1 = edge(y + ey, h, mode);                                                                          \
    bool out0 = outside(x0, w) || outside(y0, h), out1 = outside(x1, w) || outside(y1, h);                   \
    if (x >= w || y >= h || (mode == GUARD && (out0 || out1))) return;                                       \
    T v = mix(out0 ? T(0) : a[y0 * pa + x0], out1 ? T(0) : a[y1 * pa + x1], k);                              \
    o[y * po + x] = add ? mix(o[y * po + x], v, 0) : v;                                                      \
  }                                                                                                          \
  KERNEL walls_##T(T *a, int mode, int w, int h, int p) {                                                    \
    int i = gx() + 1;                                                                                        \
    if (i < w - 1) {                                                                                         \
      a[i] = mode == ZERO ? T(7) : a[(mode == WRAP ? h - 2 : 1) * p + i];                                    \
      a[(h - 1) * p + i] = mode == ZERO ? T(9) : a[(mode == WRAP ? 1 : h - 2) * p + i];                      \
    }                                                                                                        \
    if (i < h - 1) {                                                                                         \
      a[i * p] = a[i * p + (mode == WRAP ? w - 2 : 1)];                                                      \
      a[i * p + w - 1] = a[i * p + (mode == WRAP ? 1 : w - 2)];                                              \
    }                                                                                                        \
  }

FOR_TYPE(u8)
FOR_TYPE(u32)
FOR_TYPE(u64)
FOR_TYPE(float)

KERNEL widen(const u8 *a, u32 *o, int n) { if (gx() < n) o[gx()] = a[gx()] * 0x01020305u + gx(); }
struct alignas(16) Four {
  u32 x, y, z, w;
};
KERNEL vectors(const Four *a, Four *o, int n) {
  if (gx() >= n) return;
  Four v = a[gx()];
  o[gx()] = Four{v.y + 1, v.x ^ v.w, v.z * 3, v.x};
}
KERNEL either(const u32 *a, const u32 *b, u32 *o, int split, int n) {
  if (gx() < n) o[gx()] = (gx() < split ? a : b)[gx()] + 1;
}
KERNEL narrow_index(const u32 *a, u32 *o, int add, int n) { if (gx() < n) o[gx()] = a[(u8)(gx() + add)]; }
KERNEL gather(const u32 *a, const u32 *at, u32 *o, int range, int n) {
  if (gx() < n) o[gx()] = a[at[gx()] % range];
}
KERNEL scatter(const u32 *a, u32 *o, int factor, int n) { if (gx() < n) o[gx() * (u64)factor % n] = a[gx()]; }
KERNEL lookup(const u32 *a, const u32 *table, u32 *o, int n) {
  if (gx() < n) o[gx()] = table[a[gx()] & 63] + a[gx()] / (a[gx()] >> 28 | 1);
}
KERNEL transpose(const u32 *a, u32 *o, int w, int h, int p) {
  if (gx() < w && gy() < h) o[gy() * p + gx()] = a[gx() * h + gy()] + 1;
}

KERNEL upwind(const u32 *a, const u32 *wind, u32 *o, int w, int h, int p) {
  int x = gx(), y = gy(), i = y * p + x;
  if (x < 1 || y < 1 || x > w - 2 || y > h - 2) return;
  o[i] = mix(a[i + (wind[i] & 1 ? -1 : 1)], a[wind[i] & 2 ? i - p : i + p], a[i]);
}
KERNEL red_black(u32 *a, int colour, int w, int h, int p) {
  int x = gx(), y = gy(), i = y * p + x;
  if (x > 0 && y > 0 && x < w - 1 && y < h - 1 && (x + y) % 2 == colour)
    a[i] = mix(a[i - 1] + a[i + p], a[i + 1] + a[i - p], a[i]);
}
KERNEL red_black_planes(u32 *a, int colour, int w, int h, int d) {
  int x = gx(), y = gy(), z = gz(), i = (z * h + y) * w + x;
  if (x < w && y < h && z > 0 && z < d - 1 && z % 2 == colour) a[i] += a[i - w * h];
}
KERNEL window(const u32 *a, u32 *o, int r, int w, int h, int p) {
  int x = gx(), y = gy();
  if (x < r || y < r || x >= w - r || y >= h - r) return;
  u32 sum = 0;
  for (int dy = -r; dy <= r; dy++)
    for (int dx = -r; dx <= r; dx++) sum = sum * 3 + a[(y + dy) * p + x + dx];
  o[y * p + x] = sum;
}
KERNEL volume(const u32 *a, u32 *o, int dx, int dy, int dz, int add, int depth, int w, int h, int d) {
  int x = gx(), y = gy();
  if (x < 1 || y < 1 || x > w - 2 || y > h - 2) return;
  for (int z = gz() * depth + 1; z < min(gz() * depth + depth + 1, d - 1); z++) {
    int i = (z * h + y) * w + x;
    o[i] = mix(a[i + dx + dz * w * h] + a[i - w * h], a[i + dy * w] + a[i - dx], add ? o[i] : z);
  }
}

KERNEL in_block(const u32 *a, u32 *o, int flip, int turn, int n) {
  int other = blockIdx.x * blockDim.x + ((threadIdx.x ^ flip) + turn) % blockDim.x;
  if (gx() < n) o[gx()] = other < n ? a[other] + 1 : 0;
}
KERNEL through_shared(const u32 *a, u32 *o, int leave, int n) {
  extern __shared__ u32 tile[];
  if (leave && gx() / 32 * 32 >= n) return;
  tile[threadIdx.x] = gx() < n ? a[gx()] : 0;
  __syncthreads();
  if (gx() < n) o[gx()] = tile[leave ? threadIdx.x ^ 5 : blockDim.x - 1 - threadIdx.x] * 3 + tile[0];
}
static __device__ u32 warp_sum(u32 v) {
  for (int step = 16; step; step /= 2) v += __shfl_xor_sync(~0u, v, step);
  return v;
}
KERNEL row_sums(const u32 *a, u32 *o, int rows, int width) {
  int row = gx() / 32;
  if (row >= rows) return;
  u32 sum = 0;
  for (int c = threadIdx.x % 32; c < width; c += 32) sum += a[row * width + c] * (c + 1);
  sum = warp_sum(sum);
  if (threadIdx.x % 32 == 0) o[row] = sum;
}
KERNEL block_rows(const u32 *a, u32 *o, int width) {
  __shared__ u32 total;
  if (!threadIdx.x) total = 0;
  __syncthreads();
  for (int c = threadIdx.x; c < width; c += blockDim.x) atomicAdd(&total, a[blockIdx.x * width + c]);
  __syncthreads();
  for (int c = threadIdx.x; c < width; c += blockDim.x) o[blockIdx.x * width + c] = a[blockIdx.x * width + c] * 7 + total;
}
KERNEL by_row(const u32 *a, const u32 *each, u32 *o, int width, int n) {
  if (gx() < n) o[gx()] = mix(a[gx()], each[gx() / width], 0);
}
KERNEL total(const u32 *a, const u32 *b, u32 *sum, int n) {
  u32 own = 0;
  for (int i = gx(); i < n; i += gridDim.x * blockDim.x) own = own * 3 + a[i] * b[i];
  own = warp_sum(own);
  if (threadIdx.x % 32 == 0) atomicAdd(sum, own);
}
