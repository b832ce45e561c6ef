#include "difference.h"

#include <float.h>
#include <math.h>

static double half_value(uint64_t bits) {
  int exponent = (int)(bits >> 10 & 31), fraction = (int)(bits & 1023);
  double magnitude = exponent == 31 ? (fraction ? NAN : INFINITY)
                     : exponent     ? ldexp(1024 + fraction, exponent - 25)
                                    : ldexp(fraction, -24);
  return bits >> 15 ? -magnitude : magnitude;
}

static double element_value(const element_type *type, const void *element) {
  union {
    uint64_t bits;
    float single;
    double wide;
  } value = {0};
  memcpy(&value, element, type->size);
  uint32_t unused = 64 - 8 * type->size;
  switch (type->encoding) {
  case UNSIGNED: return (double)value.bits;
  case SIGNED: return (double)((int64_t)(value.bits << unused) >> unused);
  case BRAIN_FLOAT: value.bits <<= 16; return value.single;
  default: return type->size == 2 ? half_value(value.bits) : type->size == 4 ? value.single : value.wide;
  }
}

double relative_difference(const job_buffer *buffer, const void *left, const void *right) {
  if (memcmp(left, right, buffer->bytes) == 0) return 0;
  double difference = 0, scale = DBL_MIN;
  bool differs = false;
  for (size_t at = 0; at < buffer->bytes; at += buffer->type->size) {
    const char *a = (const char *)left + at, *b = (const char *)right + at;
    double x = element_value(buffer->type, a), y = element_value(buffer->type, b);
    if (isfinite(x) && isfinite(y)) scale = fmax(scale, fmax(fabs(x), fabs(y)));
    if (memcmp(a, b, buffer->type->size) == 0 || (isnan(x) && isnan(y))) continue;
    if (!isfinite(x - y)) return 2;
    differs = true;
    difference = fmax(difference, fabs(x - y));
  }
  return differs ? fmax(difference / scale, DBL_MIN) : 0;
}
