// Moves vectors to and from memory: float16, parts of a vector, pairs, and past the caches.
#pragma once

#include "cpu/simd/base/vector.h"

namespace ortops::cpu::ORTOPS_ISA {

constexpr bool kHasMaskedStores = XSIMD_WITH_AVX512BW;

// Moves a pointer on, in a way that the compiler cannot see through. It would otherwise keep a
// pointer for each row of a tile, on the stack.
template <class E>
ORTOPS_INLINE void advance(E*& pointer, int64_t stride) {
  pointer += stride;
#ifdef __GNUC__
  asm("" : "+r"(pointer));
#endif
}

template <class T>
ORTOPS_INLINE Vec<T> load(const T* from) {
  return Vec<T>::load_unaligned(from);
}

template <class T>
ORTOPS_INLINE void store(T* to, Vec<T> value) {
#if defined(__clang__) && defined(__GNUC__) && XSIMD_WITH_AVX2 && !XSIMD_WITH_AVX512BW
  // Clang would make a masked store of a choice between old and new, which is slow on AMD.
  asm("" : "+x"(value.data));
#endif
  value.store_unaligned(to);
}

ORTOPS_INLINE Vec<float> load(const Half* from) {
#if XSIMD_WITH_AVX512BW
  return _mm512_cvtph_ps(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(from)));
#elif XSIMD_WITH_AVX2
  return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
#elif XSIMD_WITH_NEON64
  return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(&from->bits)));
#else
  float lanes[kLanes<float>];
  for (int lane = 0; lane < kLanes<float>; ++lane) lanes[lane] = widen(from[lane]);
  return load(lanes);
#endif
}

ORTOPS_INLINE void store(Half* to, Vec<float> value) {
#if XSIMD_WITH_AVX512BW
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), _mm512_cvtps_ph(value, 0));
#elif XSIMD_WITH_AVX2
  _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm256_cvtps_ph(value, 0));
#elif XSIMD_WITH_NEON64
  vst1_u16(&to->bits, vreinterpret_u16_f16(vcvt_f16_f32(value)));
#else
  float lanes[kLanes<float>];
  store(lanes, value);
  for (int lane = 0; lane < kLanes<float>; ++lane) to[lane] = to_half(lanes[lane]);
#endif
}

// xsimd's conversion goes lane by lane.
ORTOPS_INLINE Vec<uint64_t> load_widened(const uint32_t* from) {
#if XSIMD_WITH_AVX512BW
  return _mm512_cvtepu32_epi64(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(from)));
#elif XSIMD_WITH_AVX2
  return _mm256_cvtepu32_epi64(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
#else
  return {from[0], from[1]};
#endif
}

template <class S>
ORTOPS_INLINE Compute<S> load_one(const S* from) {
#if XSIMD_WITH_AVX2
  if constexpr (std::is_same_v<S, Half>) {
    return _mm_cvtss_f32(_mm_cvtph_ps(_mm_cvtsi32_si128(from->bits)));
  }
#endif
  return widen(*from);
}

// Reads `count` elements, and gives zeros in the other lanes.
template <class S>
ORTOPS_INLINE Vec<Compute<S>> load_first(const S* from, int count) {
  using T = Compute<S>;
#if XSIMD_WITH_AVX512BW
  const auto mask = uint16_t((1U << count) - 1);
  if constexpr (std::is_same_v<S, Half>) {
    return _mm512_cvtph_ps(_mm256_maskz_loadu_epi16(mask, from));
  } else if constexpr (kIsFloat<T>) {
    return _mm512_maskz_loadu_ps(mask, from);
  } else {
    return _mm512_maskz_loadu_pd(uint8_t(mask), from);
  }
#else
  // A masked load is slower, and leaves the prefetcher of some processors idle.
  if (count == kLanes<T>) return load(from);
#if XSIMD_WITH_AVX2
  const auto mask = xsimd::batch_bool_cast<Index<T>>(first_lanes<T>(count));
  if constexpr (std::is_same_v<S, float>) return _mm256_maskload_ps(from, mask);
  if constexpr (std::is_same_v<S, double>) return _mm256_maskload_pd(from, mask);
  if constexpr (std::is_same_v<S, Half>) {
    if (count == 0) return Vec<T>(0);
    // Masks are for pairs, so an odd last element is read by itself.
    const __m128i pairs = _mm_cmpgt_epi32(_mm_set1_epi32(count / 2), _mm_setr_epi32(0, 1, 2, 3));
    const Vec<T> even =
        _mm256_cvtph_ps(_mm_maskload_epi32(reinterpret_cast<const int*>(from), pairs));
    return xsimd::select(first_lanes<T>(count) && !first_lanes<T>(count - 1),
                         Vec<T>(load_one(from + count - 1)), even);
  }
#endif
  S lanes[kLanes<T>];
  unroll<kLanes<T>>([&](auto lane)
                        ORTOPS_LAMBDA { lanes[lane] = lane < count ? from[lane] : S{}; });
  return load(lanes);
#endif
}

template <class S>
ORTOPS_INLINE void store_first(S* to, Vec<Compute<S>> value, int count) {
  using T = Compute<S>;
#if XSIMD_WITH_AVX512BW
  const auto mask = uint16_t((1U << count) - 1);
  if constexpr (std::is_same_v<S, Half>) {
    _mm256_mask_storeu_epi16(to, mask, _mm512_cvtps_ph(value, 0));
  } else if constexpr (kIsFloat<T>) {
    _mm512_mask_storeu_ps(to, mask, value);
  } else {
    _mm512_mask_storeu_pd(to, uint8_t(mask), value);
  }
#else
  // AVX2 has a masked store, but on AMD processors it is slower than this.
  if (count == kLanes<T>) return store(to, value);
  S lanes[kLanes<T>];
  store(lanes, value);
  int at = 0;
  unroll<3>([&](auto step) ORTOPS_LAMBDA {
    constexpr int kRun = kLanes<T> / 2 >> decltype(step)::value;
    if ((count & kRun) == 0) return;
    memcpy(to + at, lanes + at, kRun * sizeof(S));
    at += kRun;
  });
#endif
}

template <class From, class To>
ORTOPS_INLINE void copy_run(const From* from, To* to, int64_t count) {
  constexpr int kWidth = kLanes<Compute<From>>;
  if (count == 1) return store_first(to, Vec<Compute<From>>(load_one(from)), 1);
  int64_t at = 0;
  for (; at + kWidth <= count; at += kWidth) store(to + at, load(from + at));
  const auto rest = int(count - at);
  if (rest == 0) return;
  if (!kHasMaskedStores && at > 0) return store(to + count - kWidth, load(from + count - kWidth));
  store_first(to + at, load_first(from + at, rest), rest);
}

struct Pairs {
  Vec<float> first;
  Vec<float> second;
};

// Fills two vectors with pairs of neighbouring elements, the k-th from offset_of(k). One load
// fetches both.
template <class Offset>
ORTOPS_INLINE Pairs load_neighbours(const float* from, const Offset& offset_of) {
  const auto half = [&](int first) ORTOPS_LAMBDA {
    return xsimd::bitwise_cast<float>(from_lanes<double>([&](int k) ORTOPS_LAMBDA {
      double pair = 0;
      memcpy(&pair, from + offset_of(first + k), sizeof pair);
      return pair;
    }));
  };
  return {half(0), half(kLanes<double>)};
}

template <class Offset>
ORTOPS_INLINE Pairs load_neighbours(const Half* from, const Offset& offset_of) {
  const Vec<float> pairs = from_lanes<float>([&](int k) ORTOPS_LAMBDA {
    float pair = 0;
    memcpy(&pair, from + offset_of(k), sizeof pair);
    return pair;
  });
  Half halves[2 * kLanes<float>];
  memcpy(halves, &pairs, sizeof halves);
  return {load(halves), load(halves + kLanes<float>)};
}

// The element at each lane's offset, and the one after it.
template <class S>
ORTOPS_INLINE Pairs load_pairs(const S* from, const uint32_t* offsets) {
  // The shuffles below take two lanes from each vector in turn.
  const auto [a, b] = load_neighbours(from, [&](int pair) ORTOPS_LAMBDA {
    const int k = pair % kLanes<double>;
    return offsets[k / 2 * 4 + k % 2 + pair / kLanes<double> * 2];
  });
#ifdef ORTOPS_X86
  return {ORTOPS_X86(shuffle_ps)(a, b, 0x88), ORTOPS_X86(shuffle_ps)(a, b, 0xdd)};
#else
  return {vuzp1q_f32(a, b), vuzp2q_f32(a, b)};
#endif
}

// Copies past the caches, which saves reading the lines that are about to be overwritten. Only
// whole lines gain from it. Another thread may see the data only after `finish_streaming`.
ORTOPS_INLINE void stream(void* to, const void* from, int64_t bytes) {
  auto* target = static_cast<char*>(to);
  const auto* source = static_cast<const char*>(from);
#ifdef ORTOPS_X86
  const int64_t head = lesser(bytes, int64_t(-reinterpret_cast<uintptr_t>(to) % 64));
  const int64_t end = head + (bytes - head) / 64 * 64;
  if (head > 0) memcpy(target, source, size_t(head));
  for (int64_t at = head; at < end; at += sizeof(Vec<float>)) {
    ORTOPS_X86(stream_ps)(reinterpret_cast<float*>(target + at),
                          load(reinterpret_cast<const float*>(source + at)));
  }
  if (end < bytes) memcpy(target + end, source + end, size_t(bytes - end));
#else
  memcpy(target, source, size_t(bytes));
#endif
}

inline void finish_streaming() {
#ifdef ORTOPS_X86
  _mm_sfence();
#endif
}

// Appends `first` + k for each of 16 bits k that is set, and returns the new end. It may write 16.
ORTOPS_INLINE uint32_t* append_set_bits(uint32_t* end, uint32_t bits, uint32_t first) {
#if XSIMD_WITH_AVX512BW
  store(end, Vec<uint32_t>(
                 _mm512_maskz_compress_epi32(uint16_t(bits), lane_numbers<uint32_t>() + first)));
  return end + _mm_popcnt_u32(bits);
#else
  for (; bits != 0; bits &= bits - 1) *end++ = first + uint32_t(lowest_set_bit(bits));
  return end;
#endif
}

// Stores the first `count` lanes as int32.
template <class I>
ORTOPS_INLINE void store_positions(int32_t* to, Vec<I> positions, int count) {
  if constexpr (sizeof(I) == sizeof(float)) {
    store_first(reinterpret_cast<float*>(to), xsimd::bitwise_cast<float>(positions), count);
  } else {
    for (int lane = 0; lane < count; ++lane) to[lane] = int32_t(positions.get(size_t(lane)));
  }
}

// Widens each lane to int64, and stores the first `count`.
template <class I>
ORTOPS_INLINE void store_indices(int64_t* to, Vec<I> indices, int count) {
#if XSIMD_WITH_AVX2 && !XSIMD_WITH_AVX512BW
  if constexpr (sizeof(I) == 4) {
    if (count == kLanes<I>) {
      store(to, Vec<int64_t>(_mm256_cvtepi32_epi64(_mm256_castsi256_si128(indices))));
      return store(to + 4,
                   Vec<int64_t>(_mm256_cvtepi32_epi64(_mm256_extracti128_si256(indices, 1))));
    }
  }
#endif
  I lanes[kLanes<I>];
  store(lanes, indices);
  if (count == kLanes<I>) {
    for (int lane = 0; lane < kLanes<I>; ++lane) to[lane] = lanes[lane];
  } else {
    for (int lane = 0; lane < count; ++lane) to[lane] = lanes[lane];
  }
}

}  // namespace ortops::cpu::ORTOPS_ISA
