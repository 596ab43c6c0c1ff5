// Vectors of the instruction set being compiled, and what xsimd lacks for them: a fast transpose,
// and a maximum with a fixed rule for NaN. All intrinsics are in this file and in access.h.
#pragma once

#include <type_traits>
#include <utility>
#include <xsimd/xsimd.hpp>

#include "cpu/simd/base/kernels.h"

#if XSIMD_WITH_AVX512BW
#define ORTOPS_X86(name) _mm512_##name
#elif XSIMD_WITH_AVX2
#define ORTOPS_X86(name) _mm256_##name
#elif XSIMD_WITH_SSE2
#define ORTOPS_X86(name) _mm_##name
#endif

// Lambdas in inner loops must be inlined, or their vectors go through memory.
#ifdef __GNUC__
#define ORTOPS_LAMBDA __attribute__((always_inline))
#else
#define ORTOPS_LAMBDA
#endif

// Each instruction set has its own namespace, so that the linker cannot mix up their functions.
namespace ortops::cpu::ORTOPS_ISA {

template <class T>
using Vec = xsimd::batch<T>;
template <class T>
using Index = xsimd::as_integer_t<T>;
template <class T>
constexpr int kLanes = int(Vec<T>::size);
template <class T>
constexpr bool kIsFloat = std::is_same_v<T, float>;

template <int kValue>
using Int = std::integral_constant<int, kValue>;

template <class Body, int... kIndices>
ORTOPS_INLINE void unroll(const Body& body, std::integer_sequence<int, kIndices...> /*unused*/) {
  (body(Int<kIndices>{}), ...);
}

// Calls `body` with each constant below kCount, which keeps arrays of vectors in registers.
template <int kCount, class Body>
ORTOPS_INLINE void unroll(const Body& body) {
  unroll(body, std::make_integer_sequence<int, kCount>{});
}

// Calls `body` with `flag` as a constant.
template <class Body>
ORTOPS_INLINE void specialise(bool flag, const Body& body) {
  flag ? body(std::true_type{}) : body(std::false_type{});
}

// 0, 1, 2, ...
template <class I>
ORTOPS_INLINE Vec<I> lane_numbers() {
  struct Identity {
    static constexpr I get(size_t lane, size_t /*size*/) { return I(lane); }
  };
  return xsimd::make_batch_constant<I, Identity>().as_batch();
}

template <class T, class Value, int... kIndices>
ORTOPS_INLINE Vec<T> from_lanes(const Value& value,
                                std::integer_sequence<int, kIndices...> /*unused*/) {
  return Vec<T>(value(kIndices)...);
}

// Lane k is value(k). This beats the gather instructions of most processors.
template <class T, class Value>
ORTOPS_INLINE Vec<T> from_lanes(const Value& value) {
  return from_lanes<T>(value, std::make_integer_sequence<int, kLanes<T>>{});
}

template <class T>
ORTOPS_INLINE xsimd::batch_bool<T> first_lanes(int count) {
  return xsimd::batch_bool_cast<T>(lane_numbers<Index<T>>() < Vec<Index<T>>(count));
}

ORTOPS_INLINE int lowest_set_bit(uint64_t bits) {
#ifdef _MSC_VER
  unsigned long index = 0;
  _BitScanForward64(&index, bits);
  return int(index);
#else
  return __builtin_ctzll(bits);
#endif
}

template <class T>
ORTOPS_INLINE void transpose(Vec<T> (&tile)[kLanes<T>]) {
#if XSIMD_WITH_AVX512BW
  // xsimd's version is scalar code. Each stage pairs the rows that are kDistance apart, and deals
  // out their even and odd units: elements within a quarter of the vector, and then the quarters.
  unroll<kIsFloat<T> ? 4 : 3>([&](auto stage) ORTOPS_LAMBDA {
    constexpr int kDistance = 1 << decltype(stage)::value;
    unroll<kLanes<T>>([&](auto row) ORTOPS_LAMBDA {
      if constexpr ((row & kDistance) == 0) {
        const Vec<T> a = tile[row];
        const Vec<T> b = tile[row + kDistance];
        constexpr bool kInQuarter = kDistance < kLanes<T> / 4;
        if constexpr (kIsFloat<T>) {
          tile[row] = kInQuarter ? _mm512_shuffle_ps(a, b, 0x88) : _mm512_shuffle_f32x4(a, b, 0x88);
          tile[row + kDistance] =
              kInQuarter ? _mm512_shuffle_ps(a, b, 0xdd) : _mm512_shuffle_f32x4(a, b, 0xdd);
        } else {
          tile[row] = kInQuarter ? _mm512_unpacklo_pd(a, b) : _mm512_shuffle_f64x2(a, b, 0x88);
          tile[row + kDistance] =
              kInQuarter ? _mm512_unpackhi_pd(a, b) : _mm512_shuffle_f64x2(a, b, 0xdd);
        }
      }
    });
  });
#else
  xsimd::transpose(tile, tile + kLanes<T>);
#endif
}

template <class T, class I>
ORTOPS_INLINE Vec<I> select_index(xsimd::batch_bool<T> condition, Vec<I> if_true, Vec<I> if_false) {
  return xsimd::select(xsimd::batch_bool_cast<I>(condition), if_true, if_false);
}

// The largest lane, a small whole number, or else `most`. The processor guesses its way through
// this loop, where it would have to wait for a reduction.
template <class T>
ORTOPS_INLINE int largest_lane(Vec<T> values, int most) {
  int largest = 0;
  for (Vec<T> bound(0); largest < most && xsimd::any(values > bound); bound += 1) ++largest;
  return largest;
}

}  // namespace ortops::cpu::ORTOPS_ISA

// What the geometry does to numbers, for vectors. Its templates look only in this namespace.
namespace xsimd {

#ifdef ORTOPS_X86
ORTOPS_INLINE batch<float> greater(batch<float> a, batch<float> b) {
  return ORTOPS_X86(max_ps)(b, a);
}
ORTOPS_INLINE batch<double> greater(batch<double> a, batch<double> b) {
  return ORTOPS_X86(max_pd)(b, a);
}
ORTOPS_INLINE batch<float> lesser(batch<float> a, batch<float> b) {
  return ORTOPS_X86(min_ps)(b, a);
}
ORTOPS_INLINE batch<double> lesser(batch<double> a, batch<double> b) {
  return ORTOPS_X86(min_pd)(b, a);
}
#elif XSIMD_WITH_NEON64
ORTOPS_INLINE batch<float> quotient(batch<float> a, batch<float> b) { return vdivq_f32(a, b); }
#endif

template <class T>
ORTOPS_INLINE batch<T> fused(batch<T> a, batch<T> b, batch<T> c) {
#if XSIMD_WITH_AVX2 || XSIMD_WITH_NEON64
  return fma(a, b, c);
#else
  // There, xsimd's rounds twice. A double holds the product of two floats exactly.
  return ortops::cpu::ORTOPS_ISA::from_lanes<T>([&](size_t k) ORTOPS_LAMBDA {
    if constexpr (std::is_same_v<T, double>) return std::fma(a.get(k), b.get(k), c.get(k));
    return T(double{a.get(k)} * b.get(k) + c.get(k));
  });
#endif
}

template <class T>
ORTOPS_INLINE batch<T> rounded(batch<T> value) {
  return round(value);
}

}  // namespace xsimd
