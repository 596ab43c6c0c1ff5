// Element types, and the arithmetic that host and device code share.
#pragma once

#include <cfloat>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "core/inline.h"

#ifdef __CUDACC__
#include <cuda_fp16.h>
#endif

namespace ortops {

// IEEE binary16. It is only stored; arithmetic is done in float.
struct Half {
  uint16_t bits;
};

// The type in which tensors of element type S are computed.
template <class S>
using Compute = std::conditional_t<std::is_same_v<S, double>, double, float>;

template <class T>
ORTOPS_INLINE T lowest_finite() {
  return T(std::is_same_v<T, double> ? -DBL_MAX : -double{FLT_MAX});
}

// As xsimd's, so that geometry can be written once for numbers and for vectors.
template <class T>
ORTOPS_INLINE T select(bool condition, T if_true, T if_false) {
  return condition ? if_true : if_false;
}

// Correctly rounded, which the `/` of some vectors is not.
template <class T>
ORTOPS_INLINE T quotient(T a, T b) {
  return a / b;
}

// a * b + c, rounded once.
template <class T>
ORTOPS_INLINE T fused(T a, T b, T c) {
  using std::fma;
  return fma(a, b, c);
}

// In both, the first wins a tie, and if either is NaN.
template <class T>
ORTOPS_INLINE T lesser(T a, T b) {
  return select(b < a, b, a);
}

template <class T>
ORTOPS_INLINE T greater(T a, T b) {
  return select(b > a, b, a);
}

// NaN becomes `low`, so the result is always safe to cast to an integer.
template <class T>
ORTOPS_INLINE T clamped(T value, T low, T high) {
  return lesser(greater(low, value), high);
}

template <class T>
ORTOPS_INLINE T magnitude(T value) {
  using std::fabs;
  return fabs(value);
}

template <class T>
ORTOPS_INLINE bool is_nan(T value) {
  return value != value;  // NOLINT(misc-redundant-expression)
}

template <class T>
ORTOPS_INLINE bool is_finite(T value) {
  return magnitude(value) <= -lowest_finite<T>();
}

// Brings an overflow back to the nearest finite number.
template <class T>
ORTOPS_INLINE T saturated(T value) {
  return clamped(value, lowest_finite<T>(), -lowest_finite<T>());
}

ORTOPS_INLINE int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
ORTOPS_INLINE int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

ORTOPS_INLINE int bit_width(uint64_t value) {
  int bits = 0;
  for (; value != 0; value >>= 1) ++bits;
  return bits;
}

template <class To, class From>
ORTOPS_INLINE To same_bits(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

ORTOPS_INLINE float widen(float value) { return value; }
ORTOPS_INLINE double widen(double value) { return value; }
ORTOPS_INLINE float widen(Half value) {
#ifdef __CUDA_ARCH__
  return __half2float(__ushort_as_half(value.bits));
#else
  const uint32_t body = value.bits & 0x7fffU;
  // Moving the fields into place and adding to the exponent covers normal and non-finite values.
  const uint32_t normal = (body << 13) + (body >= 0x7c00U ? 224U << 23 : 112U << 23);
  const auto subnormal = same_bits<uint32_t>(float(int32_t(body)) * 0x1p-24F);
  return same_bits<float>((body < 0x400U ? subnormal : normal) | (value.bits & 0x8000U) << 16);
#endif
}

// Rounds to nearest, ties to even.
ORTOPS_INLINE Half to_half(float value) {
#ifdef __CUDA_ARCH__
  return {__half_as_ushort(__float2half_rn(value))};
#else
  const auto bits = same_bits<uint32_t>(value);
  const uint32_t body = bits & 0x7fffffffU;
  // Floats just above 0.5 are 2^-24 apart, as subnormal halves are, so the addition rounds for us.
  const uint32_t subnormal = same_bits<uint32_t>(same_bits<float>(body) + 0.5F) & 0x7ffU;
  const uint32_t normal = (body - (112U << 23) + 0xfffU + (body >> 13 & 1U)) >> 13;
  const uint32_t finite = body < 113U << 23 ? subnormal : lesser(normal, 0x7c00U);
  return {uint16_t((body > 0x7f800000U ? 0x7e00U : finite) | (bits >> 16 & 0x8000U))};
#endif
}

template <class S>
ORTOPS_INLINE S narrow(Compute<S> value) {
  if constexpr (std::is_same_v<S, Half>) {
    return to_half(value);
  } else {
    return value;
  }
}

}  // namespace ortops
