// Samples the columns of a deformable convolution.
#include "cpu/simd/convolution/kernels.h"

#include "cpu/simd/base/reals.h"
#include "cpu/simd/convolution/product.h"
#include "cpu/simd/sampling/plane_sampler.h"

namespace ortops::cpu {
using namespace ORTOPS_ISA;
namespace {

// Calls visit(tap, pixel, positions, mask) for each vector of the tile's pixels, and each tap.
template <class T, class Visit>
ORTOPS_INLINE void for_each_sample(const TileSamples<T>& shared, const Visit& visit) {
  const TileSamples<T> tile = shared;  // A copy, which the visitor's stores cannot alias.
  for (int64_t i = 0, tap = 0; i < tile.kernel.y; ++i) {
    for (int64_t j = 0; j < tile.kernel.x; ++j, ++tap) {
      for (int pixel = 0; pixel < tile.pixels; pixel += kLanes<T>) {
        const auto plane = [&](Reals<T> values, int64_t first, int64_t index) ORTOPS_LAMBDA {
          const int64_t at = first + index * tile.plane_size + pixel;
          // These are more streams than the hardware follows.
          prefetch(values.data, (at + kTilePixels) * values.element_bytes());
          return load_reals(values, at, tile.pixels - pixel);
        };
        const Point<Vec<T>> position{load(tile.column_starts + pixel) + T(j * tile.dilation.x) +
                                         plane(tile.offsets, tile.first_offset, 2 * tap + 1),
                                     load(tile.row_starts + pixel) + T(i * tile.dilation.y) +
                                         plane(tile.offsets, tile.first_offset, 2 * tap)};
        visit(tap, pixel, position,
              tile.mask.data != nullptr ? plane(tile.mask, tile.first_mask, tap) : Vec<T>(1));
      }
    }
  }
}

template <class T>
void find_taps(const TileSamples<T>& samples, uint32_t stride, uint32_t zeros, TileTaps<T>* taps) {
  const Point<Vec<T>> last{samples.last.x, samples.last.y};
  const uint32_t width = samples.width;
  for_each_sample(
      samples, [&](int64_t tap, int pixel, Point<Vec<T>> at, Vec<T> mask) ORTOPS_LAMBDA {
        for_each_bordered_tap<T>(straddle(at.y), straddle(at.x), last, width,
                                 [&](int corner, auto on_map, Offsets<T> number, Vec<T> weight)
                                     ORTOPS_LAMBDA {
                                       select_index(on_map, number * stride, Offsets<T>(zeros))
                                           .store_unaligned(taps[tap].elements[corner] + pixel);
                                       store(taps[tap].weights[corner] + pixel, weight * mask);
                                     });
      });
}

template <class S, class T = Compute<S>>
void sample_slab(const TileTaps<T>* taps, int64_t tap_count, int pixels, const S* slab,
                 const S* next, int channels, Columns<T> to) {
  // All the taps of a vector of pixels read much the same part of the slab, which stays in L1.
  for (int pixel = 0; pixel < pixels; pixel += kLanes<T>) {
    for (int64_t tap = 0; tap < tap_count; ++tap) {
      const uint32_t* const elements = taps[tap].elements[0] + pixel;
      const T* const weights = taps[tap].weights[0] + pixel;
      Vec<T> samples[kLanes<T>];
      unroll<kLanes<T>>([&](auto lane) ORTOPS_LAMBDA {
        prefetch(next + elements[3 * kTilePixels + lane]);
        samples[lane] = load(slab + elements[lane]) * weights[lane];
        unroll<3>([&](auto corner) ORTOPS_LAMBDA {
          const int at = (corner + 1) * kTilePixels + lane;
          samples[lane] = xsimd::fma(load(slab + elements[at]), Vec<T>(weights[at]), samples[lane]);
        });
      });
      transpose<T>(samples);
      T* row = address_in(to, tap, pixel);
      unroll<kLanes<T>>([&](auto channel) ORTOPS_LAMBDA {
        // With no store that is certain, GCC would put off the sums and spill their terms.
        if (channel > 0 && channel >= channels) return;
        if (channel > 0) advance(row, tap_count * kRunPixels<T>);
        store(row, samples[channel]);
        prefetch(row, sizeof(T) * kRunPixels<T>);
      });
    }
  }
}

template <class S, class T = Compute<S>>
void sample_in_place(const TileSamples<T>& samples, Matrix<const S> planes, int channels,
                     Columns<T> to) {
  const int64_t taps = samples.kernel.x * samples.kernel.y;
  with_pairing<T, 2>(samples.width, [&](auto in_pairs) ORTOPS_LAMBDA {
    // The geometry of a tap comes first, so that no read has to wait for it.
    PlaneSampler<T, 2, in_pairs> samplers[kTilePixels / kLanes<T>];
    Vec<T> seeds[kTilePixels / kLanes<T>];
    Vec<T> masks[kTilePixels / kLanes<T>];
    for_each_sample(samples, [&](int64_t tap, int pixel, Point<Vec<T>> at,
                                 Vec<T> mask) ORTOPS_LAMBDA {
      const int last = pixel / kLanes<T>;
      samplers[last].place(linear_stencil(at.y), linear_stencil(at.x), samples.last, samples.width);
      seeds[last] = nan_or_zero(at);
      masks[last] = mask;
      if (pixel + kLanes<T> < samples.pixels) return;
      for (int channel = 0; channel < channels; ++channel) {
        for (int k = 0; k <= last; ++k) {
          store(address_in(to, channel * taps + tap, k * kLanes<T>),
                samplers[k].sample(planes.data + channel * planes.stride, samples.width, seeds[k]) *
                    masks[k]);
        }
      }
    });
  });
}

}  // namespace

template <class S, class T>
template <Isa>
ConvolutionKernels<S, T> ConvolutionKernels<S, T>::compiled_for() {
  return {cpu::find_taps<T>, cpu::sample_slab<S>, cpu::sample_in_place<S>, ORTOPS_ISA::multiply<T>};
}

ORTOPS_COMPILE_FOR_EACH_TYPE(ConvolutionKernels);

}  // namespace ortops::cpu
