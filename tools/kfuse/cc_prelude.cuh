// Included before every source that `kfuse cc` compiles.
#pragma clang system_header
#define KFUSE_INLINE static inline __attribute__((device, always_inline))

#ifndef __CLANG_CUDA_RUNTIME_WRAPPER_H__
// There is no CUDA toolkit. This is the core of the language; the math library and headers need the toolkit.
#define __CUDACC__ 1
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __host__ __attribute__((host))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#define __forceinline__ inline __attribute__((always_inline))
#define __launch_bounds__(...) __attribute__((launch_bounds(__VA_ARGS__)))
#define __align__(bytes) __attribute__((aligned(bytes)))
#include <__clang_cuda_builtin_vars.h>
#include <stddef.h>

#define KFUSE_VECTORS(name, T) \
  struct __align__(2 * sizeof(T)) name##2 { T x, y; }; \
  struct name##3 { T x, y, z; }; \
  struct __align__(sizeof(T) < 8 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; }; \
  KFUSE_INLINE name##2 make_##name##2(T x, T y) { return {x, y}; } \
  KFUSE_INLINE name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; } \
  KFUSE_INLINE name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
KFUSE_VECTORS(char, signed char)
KFUSE_VECTORS(uchar, unsigned char)
KFUSE_VECTORS(short, short)
KFUSE_VECTORS(ushort, unsigned short)
KFUSE_VECTORS(int, int)
KFUSE_VECTORS(uint, unsigned)
KFUSE_VECTORS(float, float)
KFUSE_VECTORS(double, double)

extern "C" __device__ int printf(const char *, ...);
extern "C" __device__ void __assertfail(const char *, const char *, unsigned, const char *, size_t);
KFUSE_INLINE void __assert_fail(const char *text, const char *file, unsigned line, const char *function) {
  __assertfail(text, file, line, function, 1);
}
KFUSE_INLINE void __trap() { __builtin_trap(); }

#define KFUSE_MATH(name, parameters, ...) \
  KFUSE_INLINE float name##f parameters(float) { return __builtin_##name##f(__VA_ARGS__); } \
  KFUSE_INLINE float name parameters(float) { return __builtin_##name##f(__VA_ARGS__); } \
  KFUSE_INLINE double name parameters(double) { return __builtin_##name(__VA_ARGS__); }
#define KFUSE_X(T) (T x)
#define KFUSE_XY(T) (T x, T y)
#define KFUSE_XYZ(T) (T x, T y, T z)
KFUSE_MATH(sqrt, KFUSE_X, x)
KFUSE_MATH(fabs, KFUSE_X, x)
KFUSE_MATH(floor, KFUSE_X, x)
KFUSE_MATH(ceil, KFUSE_X, x)
KFUSE_MATH(trunc, KFUSE_X, x)
KFUSE_MATH(rint, KFUSE_X, x)
KFUSE_MATH(fmin, KFUSE_XY, x, y)
KFUSE_MATH(fmax, KFUSE_XY, x, y)
KFUSE_MATH(copysign, KFUSE_XY, x, y)
KFUSE_MATH(fma, KFUSE_XYZ, x, y, z)
KFUSE_INLINE float rsqrtf(float x) { return __nvvm_rsqrt_approx_f(x); }
KFUSE_INLINE float __expf(float x) { return __nvvm_ex2_approx_f(x * 1.44269504f); }
KFUSE_INLINE float __logf(float x) { return __nvvm_lg2_approx_f(x) * 0.693147181f; }
KFUSE_INLINE float __sinf(float x) { return __nvvm_sin_approx_f(x); }
KFUSE_INLINE float __cosf(float x) { return __nvvm_cos_approx_f(x); }
KFUSE_INLINE float __fdividef(float x, float y) { return __nvvm_div_approx_f(x, y); }
KFUSE_INLINE float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
KFUSE_INLINE float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
KFUSE_INLINE int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
KFUSE_INLINE unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
KFUSE_INLINE int __popc(unsigned x) { return __builtin_popcount(x); }
KFUSE_INLINE int __clz(int x) { return x ? __builtin_clz(x) : 32; }
KFUSE_INLINE int __ffs(int x) { return __builtin_ffs(x); }
KFUSE_INLINE int abs(int x) { return x < 0 ? -x : x; }
template <class A, class B> KFUSE_INLINE auto min(A a, B b) { return b < a || a != a ? b : a; }
template <class A, class B> KFUSE_INLINE auto max(A a, B b) { return b > a || a != a ? b : a; }

template <class T> KFUSE_INLINE T __ldg(const T *address) { return *address; }
template <class T> KFUSE_INLINE T __ldcs(const T *address) { return *address; }

#define KFUSE_ATOMIC(name, builtin) \
  template <class T, class V> KFUSE_INLINE T name(T *address, V value) { \
    return builtin(address, (T)value, __ATOMIC_RELAXED); \
  }
KFUSE_ATOMIC(atomicAdd, __atomic_fetch_add)
KFUSE_ATOMIC(atomicSub, __atomic_fetch_sub)
KFUSE_ATOMIC(atomicAnd, __atomic_fetch_and)
KFUSE_ATOMIC(atomicOr, __atomic_fetch_or)
KFUSE_ATOMIC(atomicXor, __atomic_fetch_xor)
KFUSE_ATOMIC(atomicMin, __atomic_fetch_min)
KFUSE_ATOMIC(atomicMax, __atomic_fetch_max)
KFUSE_ATOMIC(atomicExch, __atomic_exchange_n)
template <class T, class E, class V> KFUSE_INLINE T atomicCAS(T *address, E expected, V value) {
  T old = expected;
  __atomic_compare_exchange_n(address, &old, (T)value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  return old;
}
KFUSE_INLINE void __threadfence() { __nvvm_membar_gl(); }
KFUSE_INLINE void __threadfence_block() { __nvvm_membar_cta(); }

KFUSE_INLINE int __syncthreads_count(int x) { return __nvvm_bar0_popc(x); }
KFUSE_INLINE int __syncthreads_and(int x) { return __nvvm_bar0_and(x); }
KFUSE_INLINE int __syncthreads_or(int x) { return __nvvm_bar0_or(x); }
KFUSE_INLINE void __syncwarp(unsigned mask = ~0u) { __nvvm_bar_warp_sync(mask); }
KFUSE_INLINE unsigned __activemask() { return __nvvm_activemask(); }
KFUSE_INLINE unsigned __ballot_sync(unsigned mask, int x) { return __nvvm_vote_ballot_sync(mask, x); }
KFUSE_INLINE int __all_sync(unsigned mask, int x) { return __nvvm_vote_all_sync(mask, x); }
KFUSE_INLINE int __any_sync(unsigned mask, int x) { return __nvvm_vote_any_sync(mask, x); }
#define KFUSE_SHUFFLE(name, mode, last_lane) \
  template <class T> KFUSE_INLINE T name(unsigned mask, T value, int lane, int width = 32) { \
    int words[(sizeof(T) + 3) / 4] = {}; \
    __builtin_memcpy(words, &value, sizeof value); \
    _Pragma("unroll") for (int &word : words) \
      word = __nvvm_shfl_sync_##mode##_i32(mask, word, lane, (32 - width) << 8 | last_lane); \
    __builtin_memcpy(&value, words, sizeof value); \
    return value; \
  }
KFUSE_SHUFFLE(__shfl_sync, idx, 31)
KFUSE_SHUFFLE(__shfl_up_sync, up, 0)
KFUSE_SHUFFLE(__shfl_down_sync, down, 31)
KFUSE_SHUFFLE(__shfl_xor_sync, bfly, 31)
#else
// Sources test these, and without them would silently take their branches for old toolkits.
#ifndef __CUDACC_VER_MAJOR__
#define __CUDACC_VER_MAJOR__ (CUDA_VERSION / 1000)
#define __CUDACC_VER_MINOR__ (CUDA_VERSION % 1000 / 10)
#define __CUDACC_VER_BUILD__ 0
#endif
#endif

// Accesses with cache hints that clang's headers lack. The hints change no result.
template <class T> KFUSE_INLINE T __ldca(const T *address) { return *address; }
template <class T> KFUSE_INLINE T __ldlu(const T *address) { return *address; }
template <class T, class V> KFUSE_INLINE void __stwb(T *address, V value) { *address = value; }
template <class T, class V> KFUSE_INLINE void __stcg(T *address, V value) { *address = value; }
template <class T, class V> KFUSE_INLINE void __stcs(T *address, V value) { *address = value; }
