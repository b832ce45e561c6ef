/* NVRTC has the math functions built in, for float and double. This adds the macros, the overloads for integer
 * and mixed arguments, and the names in std. Those name the same functions, or `using namespace std` would make
 * each call ambiguous. libcu++ defines some of the macros too. */
#ifndef INFINITY
#define INFINITY __builtin_bit_cast(float, 0x7f800000)
#endif
#ifndef NAN
#define NAN __builtin_bit_cast(float, 0x7fc00000)
#endif
#ifndef FP_NAN
#define FP_NAN 0
#define FP_INFINITE 1
#define FP_ZERO 2
#define FP_SUBNORMAL 3
#define FP_NORMAL 4
#endif
#define HUGE_VAL ((double)INFINITY)
#define HUGE_VALF INFINITY
#define FP_ILOGB0 (-2147483647 - 1)
#define FP_ILOGBNAN (-2147483647 - 1)
#define M_E 2.7182818284590452354
#define M_LOG2E 1.4426950408889634074
#define M_LOG10E 0.43429448190325182765
#define M_LN2 0.69314718055994530942
#define M_LN10 2.30258509299404568402
#define M_PI 3.14159265358979323846
#define M_PI_2 1.57079632679489661923
#define M_PI_4 0.78539816339744830962
#define M_1_PI 0.31830988618379067154
#define M_2_PI 0.63661977236758134308
#define M_2_SQRTPI 1.12837916709551257390
#define M_SQRT2 1.41421356237309504880
#define M_SQRT1_2 0.70710678118654752440

typedef float float_t;
typedef double double_t;

namespace kfuse_math {
/* `wide` is double for a number, and missing for any other type. */
template <class T> struct number {};
#define KFUSE_NUMBER(T) template <> struct number<T> { typedef double wide; };
KFUSE_NUMBER(bool) KFUSE_NUMBER(char) KFUSE_NUMBER(signed char) KFUSE_NUMBER(unsigned char)
KFUSE_NUMBER(short) KFUSE_NUMBER(unsigned short) KFUSE_NUMBER(int) KFUSE_NUMBER(unsigned)
KFUSE_NUMBER(long) KFUSE_NUMBER(unsigned long) KFUSE_NUMBER(long long) KFUSE_NUMBER(unsigned long long)
KFUSE_NUMBER(float) KFUSE_NUMBER(double)
#undef KFUSE_NUMBER
}

/* A built-in function that fits exactly is preferred to these templates. */
#define KFUSE_WIDE(T, value) static_cast<typename kfuse_math::number<T>::wide>(value)
#define KFUSE_OVERLOAD(name, types, parameters, ...) \
  template <KFUSE_LIST types> __device__ inline auto name parameters -> decltype(::name(__VA_ARGS__)) { \
    return ::name(__VA_ARGS__); \
  } \
  namespace std { using ::name; }
#define KFUSE_LIST(...) __VA_ARGS__
#define KFUSE_SINGLE(name) namespace std { using ::name##f; }
#define KFUSE_1(name) KFUSE_OVERLOAD(name, (class A), (A a), KFUSE_WIDE(A, a))
#define KFUSE_UNARY(name) KFUSE_1(name) KFUSE_SINGLE(name)
#define KFUSE_BINARY(name) \
  KFUSE_OVERLOAD(name, (class A, class B), (A a, B b), KFUSE_WIDE(A, a), KFUSE_WIDE(B, b)) KFUSE_SINGLE(name)
#define KFUSE_WITH(name, Second) \
  KFUSE_OVERLOAD(name, (class A, class = decltype(A() % 1)), (A a, Second b), KFUSE_WIDE(A, a), b) KFUSE_SINGLE(name)

KFUSE_UNARY(acos) KFUSE_UNARY(acosh) KFUSE_UNARY(asin) KFUSE_UNARY(asinh) KFUSE_UNARY(atan) KFUSE_UNARY(atanh)
KFUSE_UNARY(cbrt) KFUSE_UNARY(ceil) KFUSE_UNARY(cos) KFUSE_UNARY(cosh) KFUSE_UNARY(erf) KFUSE_UNARY(erfc)
KFUSE_UNARY(exp) KFUSE_UNARY(exp2) KFUSE_UNARY(expm1) KFUSE_UNARY(fabs) KFUSE_UNARY(floor) KFUSE_UNARY(ilogb)
KFUSE_UNARY(lgamma) KFUSE_UNARY(llrint) KFUSE_UNARY(llround) KFUSE_UNARY(log) KFUSE_UNARY(log10)
KFUSE_UNARY(log1p) KFUSE_UNARY(log2) KFUSE_UNARY(logb) KFUSE_UNARY(lrint) KFUSE_UNARY(lround)
KFUSE_UNARY(nearbyint) KFUSE_UNARY(rint) KFUSE_UNARY(round) KFUSE_UNARY(sin) KFUSE_UNARY(sinh) KFUSE_UNARY(sqrt)
KFUSE_UNARY(tan) KFUSE_UNARY(tanh) KFUSE_UNARY(tgamma) KFUSE_UNARY(trunc)
KFUSE_1(isfinite) KFUSE_1(isinf) KFUSE_1(isnan) KFUSE_1(signbit)
KFUSE_BINARY(atan2) KFUSE_BINARY(copysign) KFUSE_BINARY(fdim) KFUSE_BINARY(fmax) KFUSE_BINARY(fmin)
KFUSE_BINARY(fmod) KFUSE_BINARY(hypot) KFUSE_BINARY(nextafter) KFUSE_BINARY(pow) KFUSE_BINARY(remainder)
KFUSE_WITH(frexp, int *) KFUSE_WITH(ldexp, int) KFUSE_WITH(scalbn, int) KFUSE_WITH(scalbln, long)
KFUSE_OVERLOAD(remquo, (class A, class B), (A a, B b, int *quotient), KFUSE_WIDE(A, a), KFUSE_WIDE(B, b), quotient)
KFUSE_OVERLOAD(fma, (class A, class B, class C), (A a, B b, C c), KFUSE_WIDE(A, a), KFUSE_WIDE(B, b), KFUSE_WIDE(C, c))

namespace kfuse_math {
template <class T> __device__ inline int classify(T x, T least_normal) {
  return isnan(x) ? FP_NAN : isinf(x) ? FP_INFINITE : x == 0 ? FP_ZERO : fabs(x) < least_normal ? FP_SUBNORMAL : FP_NORMAL;
}
}
__device__ inline int fpclassify(float x) { return kfuse_math::classify(x, 0x1p-126f); }
__device__ inline int fpclassify(double x) { return kfuse_math::classify(x, 0x1p-1022); }
KFUSE_1(fpclassify)
template <class A> __device__ inline bool isnormal(A a) { return fpclassify(a) == FP_NORMAL; }
#define KFUSE_COMPARISON(name, test) \
  template <class A, class B> __device__ inline bool name(A a, B b) { return test; } \
  namespace std { using ::name; }
KFUSE_COMPARISON(isgreater, a > b)
KFUSE_COMPARISON(isgreaterequal, a >= b)
KFUSE_COMPARISON(isless, a < b)
KFUSE_COMPARISON(islessequal, a <= b)
KFUSE_COMPARISON(islessgreater, a < b || a > b)
KFUSE_COMPARISON(isunordered, a != a || b != b)

namespace std {
using ::abs; using ::double_t; using ::float_t; using ::fmaf; using ::isnormal; using ::modf; using ::modff;
using ::nan; using ::nanf; using ::remquof;
__device__ inline float hypot(float x, float y, float z) { return norm3df(x, y, z); }
__device__ inline double hypot(double x, double y, double z) { return norm3d(x, y, z); }
}

#undef KFUSE_WIDE
#undef KFUSE_OVERLOAD
#undef KFUSE_LIST
#undef KFUSE_SINGLE
#undef KFUSE_1
#undef KFUSE_UNARY
#undef KFUSE_BINARY
#undef KFUSE_WITH
#undef KFUSE_COMPARISON
