// Instructions and idioms whose results must not depend on the front end or the device. Each thread of each
// kernel works on its own awkward operands, and leaves a hash of its results.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
namespace cg = cooperative_groups;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;
typedef long long s64;

static __device__ u64 mix(u64 x) {
  x = (x ^ x >> 31) * 0x9E3779B97F4A7C15;
  x = (x ^ x >> 29) * 0xD6E8FEB86659FD93;
  return x ^ x >> 32;
}

struct Thread {
  u64 state, hash;

  // Often small, or near a power of two.
  __device__ u64 integer() {
    u64 choice = state = mix(state + 1), bits = mix(choice);
    u64 edge = (choice & 4 ? 0 : 1ull << (choice >> 8 & 56 | 7) << (choice >> 3 & 1)) + bits % 5 - 2;
    return (choice & 3) == 0 ? edge : (choice & 3) == 1 ? bits % 70 : bits;
  }
  // Often zero, subnormal, infinite, NaN, a tie, or of an ordinary size.
  __device__ u64 real(int exponent_bits, int fraction_bits) {
    u64 choice = state = mix(state + 1), bits = mix(choice), top = (1ull << exponent_bits) - 1;
    u64 exponent = (choice & 7) == 0 ? 0 : (choice & 31) == 1 ? top : (choice & 3) == 2 ? choice >> 32 : top / 2 - 3 + (choice >> 32) % 37;
    u64 fraction = choice >> 8 & 1 ? bits : bits << (choice >> 16) % (fraction_bits + 4);
    return (choice >> 63 << exponent_bits | exponent & top) << fraction_bits | fraction & (1ull << fraction_bits) - 1;
  }
  __device__ void note(u64 bits) { hash = mix(hash ^ bits); }
  __device__ void note(u64 bits, int exponent_bits, int fraction_bits) {
    u64 infinity = ((1ull << exponent_bits) - 1) << fraction_bits;
    note((bits & infinity | bits & (1ull << fraction_bits) - 1) > infinity ? infinity + 1 : bits);
  }
};

// The types of operands: their C type, asm constraint, a value, and how a result is noted.
#define TYPE_i16 u16, "h", t.integer(), t.note(r)
#define TYPE_i32 u32, "r", t.integer(), t.note(r)
#define TYPE_i64 u64, "l", t.integer(), t.note(r)
#define TYPE_f16 u16, "h", t.real(5, 10), t.note(r, 5, 10)
#define TYPE_bf16 u16, "h", t.real(8, 7), t.note(r, 8, 7)
#define TYPE_f16x2 u32, "r", t.real(5, 10) * 65537 ^ t.state & 0x81FF, (t.note(r >> 16, 5, 10), t.note(r & 65535, 5, 10))
#define TYPE_bf16x2 u32, "r", t.real(8, 7) * 65537 ^ t.state & 0x81FF, (t.note(r >> 16, 8, 7), t.note(r & 65535, 8, 7))
#define TYPE_f32 float, "f", __uint_as_float(t.real(8, 23)), t.note(__float_as_uint(r), 8, 23)
#define TYPE_f64 double, "d", __longlong_as_double(t.real(11, 52)), t.note(__double_as_longlong(r), 11, 52)
#define APPLY(macro, ...) macro(__VA_ARGS__)
#define RUN(text, R, r_in, r_value, r_note, T, in, value, note) \
  { \
    T a = value, b = value, c = value; \
    R r; \
    asm(text : "=" r_in(r) : in(a), in(b), in(c)); \
    r_note; \
  }
#define PTX(to, from, text) APPLY(RUN, "{" text "}", TYPE_##to, TYPE_##from)
#define UNARY(to, from, name) PTX(to, from, name " %0, %1;")
#define BINARY(type, name) PTX(type, type, name " %0, %1, %2;")
#define TERNARY(type, name) PTX(type, type, name " %0, %1, %2, %3;")
#define TEST(type, text) PTX(i32, type, ".reg .pred p; " text " selp.u32 %0, 1, 0, p;")

// With AS_WRITTEN, an instruction that kfuse does not know keeps every kernel as nvcc's own PTX.
#ifdef AS_WRITTEN
#define KEEP asm volatile("pmevent 0;")
#else
#define KEEP
#endif
#define EXACT(name, ...) \
  extern "C" __global__ void name(u64 *out, u32 *work) { \
    KEEP; \
    u32 id = blockIdx.x * blockDim.x + threadIdx.x; \
    Thread t = {mix(id + 1), 0}; \
    __VA_ARGS__; \
    out[id] = t.hash; \
  }
// These use approximate instructions, which the host does not imitate to the bit.
#define APPROXIMATE EXACT

EXACT(sums, BINARY(i16, "add.s16") BINARY(i32, "sub.u32") BINARY(i64, "add.s64") BINARY(i32, "add.sat.s32")
      BINARY(i32, "sub.sat.s32") UNARY(i32, i32, "abs.s32") UNARY(i64, i64, "neg.s64") BINARY(i16, "min.s16")
      BINARY(i32, "max.u32") BINARY(i64, "max.s64") TERNARY(i32, "sad.s32") TERNARY(i32, "sad.u32"))
EXACT(products, BINARY(i16, "mul.hi.s16") BINARY(i32, "mul.hi.u32") BINARY(i64, "mul.hi.s64") BINARY(i64, "mul.hi.u64")
      PTX(i64, i32, "mul.wide.s32 %0, %1, %2;") PTX(i32, i16, "mad.wide.u16 %0, %1, %2, 7;") TERNARY(i32, "mad.hi.s32")
      TERNARY(i32, "dp4a.s32.u32") TERNARY(i32, "dp4a.u32.u32"))
EXACT(short_products, BINARY(i32, "mul24.lo.s32") BINARY(i32, "mul24.hi.u32") BINARY(i32, "mul24.hi.s32") TERNARY(i32, "mad24.lo.u32"))
EXACT(carries, PTX(i32, i32, "add.cc.u32 %0, %1, %2; addc.cc.u32 %0, %0, %3; addc.u32 %0, %0, 0;")
      PTX(i64, i64, "sub.cc.u64 %0, %1, %2; subc.cc.u64 %0, %0, %3; subc.u64 %0, %0, 0;")
      PTX(i32, i32, "mad.lo.cc.u32 %0, %1, %2, %3; madc.hi.cc.u32 %0, %1, %2, %0; addc.u32 %0, %0, 0;"))
EXACT(shifts, BINARY(i32, "shl.b32") BINARY(i32, "shr.s32") BINARY(i32, "shr.u32") TERNARY(i32, "shf.l.wrap.b32")
      TERNARY(i32, "shf.r.clamp.b32") TERNARY(i32, "shf.l.clamp.b32")
      PTX(i64, i64, ".reg .u32 n; cvt.u32.u64 n, %2; shr.s64 %0, %1, n;"))
EXACT(bit_counts, UNARY(i32, i64, "popc.b64") UNARY(i32, i64, "clz.b64") UNARY(i32, i32, "brev.b32") UNARY(i32, i32, "bfind.s32")
      UNARY(i32, i64, "bfind.shiftamt.u64") UNARY(i32, i32, "cnot.b32"))
EXACT(bit_fields, TERNARY(i32, "bfe.u32") TERNARY(i32, "bfe.s32") PTX(i32, i32, "bfi.b32 %0, %1, 0x5A5A5A5A, %2, %3;"))
EXACT(bit_tables, TERNARY(i32, "prmt.b32") PTX(i32, i32, "lop3.b32 %0, %1, %2, %3, 0xCA;")
      PTX(i64, i64, ".reg .b16 a, b, c, d; mov.b64 {a, b, c, d}, %1; mov.b64 %0, {c, a, d, b};"))
EXACT(integer_conversions, UNARY(i32, i32, "cvt.s32.s8") UNARY(i32, i32, "cvt.s8.u32") UNARY(i64, i16, "cvt.u64.s16")
      UNARY(i32, i64, "cvt.sat.u32.s64") UNARY(i16, i32, "cvt.sat.s16.u32") UNARY(i64, i64, "cvt.sat.u64.s64"))
EXACT(comparisons, TEST(i32, "setp.lo.u32 p, %1, %2;") TEST(i64, "setp.ge.s64 p, %1, %2;") TEST(f32, "setp.ltu.f32 p, %1, %2;")
      TEST(f32, "setp.le.ftz.f32 p, %1, %2;") TEST(f64, "setp.num.f64 p, %1, %2;") TEST(f16, "setp.gt.f16 p, %1, %2;")
      TEST(i32, ".reg .pred q; setp.lt.s32 q, %1, %3; setp.gt.xor.u32 q|p, %1, %2, !q;") TERNARY(i32, "slct.u32.s32")
      PTX(f32, f32, "set.gt.f32.f32 %0, %1, %2;") BINARY(f16x2, "set.lt.f16x2.f16x2") PTX(i32, f16x2, "set.geu.u32.f16x2 %0, %1, %2;"))
EXACT(classes, TEST(f32, "testp.normal.f32 p, %1;") TEST(f64, "testp.subnormal.f64 p, %1;") TEST(f32, "testp.finite.f32 p, %1;")
      TEST(f32, "testp.infinite.f32 p, %1;") TEST(f32, "testp.number.f32 p, %1;") BINARY(f32, "copysign.f32"))
EXACT(nearest, BINARY(f32, "add.rn.f32") BINARY(f64, "div.rn.f64") TERNARY(f32, "fma.rn.f32") UNARY(f32, f32, "sqrt.rn.f32")
      UNARY(f64, f64, "rcp.rn.f64") UNARY(f32, f32, "abs.f32") UNARY(f64, f64, "neg.f64"))
EXACT(extremes, BINARY(f32, "min.f32") BINARY(f64, "max.f64") BINARY(f32, "max.ftz.f32") BINARY(f32, "min.NaN.f32") BINARY(f16x2, "max.f16x2"))
EXACT(directed, BINARY(f32, "add.rm.f32") BINARY(f32, "sub.rp.f32") BINARY(f32, "mul.rz.f32") TERNARY(f32, "fma.rm.f32")
      BINARY(f32, "div.rp.f32") UNARY(f32, f32, "sqrt.rz.f32") BINARY(f64, "add.rp.f64") TERNARY(f64, "fma.rz.f64") BINARY(f64, "div.rm.f64"))
EXACT(flushed, BINARY(f32, "add.rn.ftz.f32") BINARY(f32, "mul.rn.ftz.f32") TERNARY(f32, "fma.rn.ftz.sat.f32")
      UNARY(f32, f32, "cvt.sat.f32.f32") UNARY(f64, f32, "cvt.ftz.f64.f32") UNARY(f32, f32, "cvt.rpi.ftz.f32.f32"))
EXACT(halves, BINARY(f16, "add.f16") BINARY(f16x2, "mul.f16x2") TERNARY(f16, "fma.rn.f16") TERNARY(f16x2, "fma.rn.relu.f16x2")
      BINARY(f16, "sub.sat.f16") UNARY(f16, f16, "neg.f16") TERNARY(bf16, "fma.rn.bf16") TERNARY(bf16x2, "fma.rn.bf16x2"))
EXACT(to_integers, UNARY(i32, f32, "cvt.rzi.s32.f32") UNARY(i32, f32, "cvt.rni.u32.f32") UNARY(i64, f32, "cvt.rmi.s64.f32")
      UNARY(i32, f64, "cvt.rpi.s32.f64") UNARY(i64, f64, "cvt.rzi.u64.f64") UNARY(i16, f16, "cvt.rzi.s16.f16") UNARY(i32, f32, "cvt.rzi.u8.f32"))
EXACT(to_floats, UNARY(f32, i64, "cvt.rn.f32.u64") UNARY(f32, i32, "cvt.rm.f32.s32") UNARY(f64, i64, "cvt.rz.f64.s64")
      UNARY(f16, i32, "cvt.rn.f16.s32") UNARY(f32, f64, "cvt.rp.f32.f64") UNARY(f16, f32, "cvt.rz.f16.f32") UNARY(f16, f64, "cvt.rn.f16.f64")
      UNARY(bf16, f32, "cvt.rn.bf16.f32") UNARY(f32, f16, "cvt.f32.f16") UNARY(f64, f64, "cvt.rni.f64.f64")
      PTX(f16x2, f32, "cvt.rn.f16x2.f32 %0, %1, %2;"))

template <class T, T... divisors> static __device__ void divide(Thread &t) {
  T x = t.integer();
  ((t.note(x / divisors), t.note(x % divisors)), ...);
}
EXACT(constant_divisors, divide<int, 2, 3, 5, 7, 10, 64, 641, -7, 1000000007>(t); divide<u32, 3, 7, 14, 1000, 0xFFFFFFF1>(t);
      divide<s64, 3, 7, 15, 4096, 1000000007>(t); divide<u64, 3, 7, 10, 14>(t); divide<u16, 7, 255>(t); divide<short, 7, 8>(t))
EXACT(wide_divisors, u64 a = t.integer(), b = t.integer() | 2; t.note(a / b); t.note(a % b); t.note((s64)(a >> 1) / (s64)b))
EXACT(wide_integers, __int128 a = (__int128)(s64)t.integer() * (s64)t.integer(); s64 m = t.integer() | 2;
      t.note(a / m); t.note(a % m); t.note((unsigned __int128)a / (u64)m >> 40); t.note((a - m) >> 64))
#define SIMD(name) t.note(name##2(a, b)); t.note(name##4(a, b));
EXACT(header_simd, u32 a = t.integer(), b = t.integer(); SIMD(__vadd) SIMD(__vaddss) SIMD(__vsubss) SIMD(__vavgs) SIMD(__vavgu)
      SIMD(__vhaddu) SIMD(__vabsdiffs) SIMD(__vabsdiffu) SIMD(__vsads) SIMD(__vsadu) SIMD(__vmaxs) SIMD(__vminu) SIMD(__vcmplts)
      SIMD(__vcmpeq) SIMD(__vsetgeu) t.note(__vabsss2(a)); t.note(__vnegss4(a)); t.note(__vabs4(a)); t.note(__vneg2(a)))
EXACT(header_bits, u32 a = t.integer(), b = t.integer(), c = t.integer(); t.note(__fns(a, b % 32, (int)(c % 9) - 4));
      t.note(__clz(a)); t.note(__ffs(a)); t.note(__ffsll(t.integer())); t.note(__byte_perm(a, b, c & 0x7777)); t.note(__brevll(t.integer()));
      t.note(__funnelshift_rc(a, b, c)); t.note(__usad(a, b, c)); t.note(__rhadd(a, b)); t.note(__uhadd(a, b)); t.note(__mul24(a, b));
      t.note(__dp2a_hi(a, b, c)); t.note(__dp2a_lo((int)a, (int)b, (int)c)); t.note(__dp4a(a, b, c)); t.note(__mul64hi(t.integer(), t.integer())))
EXACT(header_atomics, __nv_bfloat162 *pair = (__nv_bfloat162 *)(work + 64 * id); __half2 *halves = (__half2 *)(pair + 1);
      float x = t.integer() % 999, y = t.integer() % 77; *pair = __floats2bfloat162_rn(x, y); *halves = __floats2half2_rn(y, x);
      atomicAdd(&pair->y, __float2bfloat16(x)); atomicAdd(pair, __floats2bfloat162_rn(y, y)); atomicAdd(halves, __floats2half2_rn(x, x));
      atomicAdd(&halves->x, __float2half(y)); atomicAdd_block(work + 64 * id + 1, 1); __threadfence_block();
      t.note(*(volatile u64 *)pair))
EXACT(scoped_atomics, int *cell = (int *)work + 64 * id; *cell = t.integer(); t.note(atomicMax_block(cell, (int)t.integer()));
      t.note(atomicMin_system(cell, (int)t.integer())); t.note(atomicXor_block(cell, (int)t.integer())); t.note(atomicOr_block(cell, 9));
      t.note(atomicAnd_system(cell, ~2)); t.note(atomicInc_block((u32 *)cell, 99)); t.note(atomicDec_block((u32 *)cell, 50));
      t.note(atomicCAS_block(cell, 50, 4)); t.note(atomicExch_system(cell, 1)))
EXACT(loops, u32 *row = work + 64 * id; int count = t.integer() % 60; u32 sum = 0;
      for (int i = 0; i < count; i++) row[i] = i * id;
      for (int i = id % 3; i < count; i += 2) sum = sum * 3 + row[i];
      for (size_t i = 1; i < count; i++) row[i] += row[i - 1];
      t.note(sum + row[count / 2]))

static __device__ __noinline__ u32 collatz(u32 n) { return n < 2 ? 0 : 1 + collatz(n % 4 == 1 ? n - 1 : n / 2) * 3; }
__device__ const u16 table[2][3] = {{1, 2, 3}, {5, 8, 13}};
__device__ const u16 *second_row = table[1];
EXACT(stack_and_calls, u32 local[9]; for (int i = 0; i < 9; i++) local[i] = t.integer(); t.note(local[t.integer() % 9]);
      t.note(collatz(id % 50)); t.note(table[id % 2][id % 3] + second_row[id % 3]);
      switch (id % 11) { case 0: t.note(1); case 3: t.note(2); break; case 4: t.note(9); break; case 7: t.note(id); break; })

EXACT(shuffles, u32 x = t.integer(), lane = t.integer(); t.note(__shfl_sync(~0u, x, lane, 8)); t.note(__shfl_up_sync(~0u, x, lane % 9, 16));
      t.note(__shfl_down_sync(~0u, t.integer(), 5)); t.note(__shfl_xor_sync(~0u, x, 9, 4));
      u32 odd = __ballot_sync(~0u, x & 1); if (x & 1) t.note(__shfl_sync(odd, x, __ffs(odd) - 1)))
EXACT(votes, u32 x = t.integer(), below; t.note(__all_sync(~0u, x > 1)); t.note(__any_sync(~0u, x == 9)); t.note(__uni_sync(~0u, x != 8));
      t.note(__match_any_sync(~0u, x % 4)); int same; t.note(__match_all_sync(~0u, id / 48, &same) + same);
      t.note(__reduce_min_sync(~0u, (int)x)); t.note(__reduce_max_sync(~0u, x)); t.note(__reduce_xor_sync(~0u, x));
      asm("mov.u32 %0, %%lanemask_lt;" : "=r"(below)); t.note(below);
      t.note(cg::reduce(cg::tiled_partition<16>(cg::this_thread_block()), t.integer(), cg::plus<u64>())))
EXACT(barriers, t.note(__syncthreads_count(t.integer() & 1)); t.note(__syncthreads_and(id != 300)); t.note(__syncthreads_or(id == 600));
      __shared__ u32 tile[256]; tile[threadIdx.x] = id * id;
      if (threadIdx.x < 64) asm volatile("bar.arrive 1, 128;" ::: "memory");
      else if (threadIdx.x < 128) { asm volatile("bar.sync 1, 128;" ::: "memory"); t.note(tile[127 - threadIdx.x]); })
EXACT(lockstep, __shared__ volatile u32 part[256]; part[threadIdx.x] = t.integer(); __syncthreads();
      if (threadIdx.x < 32) for (int step = 32; step; step /= 2) part[threadIdx.x] += part[threadIdx.x + step];
      __syncthreads(); t.note(part[0]))
EXACT(atomics, __shared__ u32 cell[8]; __shared__ float total; if (threadIdx.x < 8) cell[threadIdx.x] = 5, total = 0; __syncthreads();
      u32 x = t.integer(); atomicAdd(cell, x); atomicMax((int *)cell + 1, (int)x); atomicMin(cell + 2, x + 1); atomicXor(cell + 3, x);
      atomicInc(cell + 4, 17); atomicDec(cell + 5, 29); atomicAdd(&total, (float)(x % 8));
      for (u32 old = 0, seen; (seen = atomicCAS(cell + 6, old, old + x)) != old;) old = seen;
      __syncthreads(); t.note(cell[id % 8] + (u32)total))

APPROXIMATE(approximations, UNARY(f32, f32, "ex2.approx.f32") UNARY(f32, f32, "rsqrt.approx.ftz.f32") UNARY(f32, f32, "sin.approx.f32")
            BINARY(f32, "div.approx.f32") BINARY(f32, "div.full.f32") UNARY(f64, f64, "rcp.approx.ftz.f64") UNARY(f16, f16, "tanh.approx.f16"))
