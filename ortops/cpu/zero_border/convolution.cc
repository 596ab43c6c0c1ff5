// Deformable convolution. A thread takes a tile of output pixels, samples a few slabs of channels
// into columns that stay in its cache, and multiplies them at once.
#include <algorithm>

#include "cpu/cpu_backend.h"
#include "cpu/simd/convolution/kernels.h"
#include "cpu/zero_border/slabs.h"

namespace ortops::cpu {
namespace {

// float16 weights are widened for this many output channels at a time.
constexpr int64_t kWidenedOutputs = 12;

struct Tile {
  int64_t image;
  int64_t first_pixel;
  int pixels;
};

template <class S, class T = Compute<S>>
class TileWorker {
 public:
  TileWorker(const ConvolutionJob& job, const Slabs<S>& slabs, const Tensor& y, Context& context)
      : job_(job),
        slabs_(slabs),
        y_(y),
        plane_size_(y.shape[2] * y.shape[3]),
        taps_(job.weights.shape[2] * job.weights.shape[3]),
        step_(clamped<int64_t>(int64_t(costs().column_rows) / (slabs.width() * taps_), 1,
                               slabs.count())),
        rows_(step_ * slabs.width() * taps_),
        stride_(lesser<int64_t>(round_up(plane_size_, kMaxLanes), kTilePixels)),
        tables_(context, slabs.packs() ? taps_ : 0),
        columns_(context, rows_ * kTilePixels),
        sums_(context, y.shape[1] * stride_),
        widened_(context, std::is_same_v<S, T> ? 0 : kWidenedOutputs * rows_) {
    const Shape& x = job.features.shape;
    samples_.kernel = {job.weights.shape[3], job.weights.shape[2]};
    samples_.dilation = {job.convolution.x.dilation, job.convolution.y.dilation};
    samples_.last = {last_pixel<T>(x[3]), last_pixel<T>(x[2])};
    samples_.width = uint32_t(x[3]);
    samples_.offsets = reals<T>(job.offsets);
    samples_.mask = reals<T>(job.mask);
    samples_.plane_size = plane_size_;
  }

  void run(const Tile& tile) {
    place(tile);
    const int64_t outputs = y_.shape[1];
    S* const to = y_.as<S>() + tile.image * outputs * plane_size_ + tile.first_pixel;
    for (int64_t output = 0; output < outputs; ++output) {
      // The planes are more streams than the hardware follows.
      for (size_t byte = 0; byte < kTilePixels * sizeof(S); byte += 64)
        prefetch(to + output * plane_size_, int64_t(byte));
      const T bias = job_.bias.present() ? widen(job_.bias.as<S>()[output]) : T(0);
      std::fill_n(&sums_[output * stride_], stride_, bias);
    }
    for (int64_t first = 0; first < slabs_.count(); first += step_) {
      const int64_t end = lesser(first + step_, slabs_.count());
      const int64_t channel = slabs_.first_channel(first);
      for (int64_t slab = first; slab < end; ++slab) {
        sample(tile, slab, columns().from((slabs_.first_channel(slab) - channel) * taps_));
      }
      multiply(channel, slabs_.first_channel(end));
    }
    moves<S>().copy_out({sums_.get(), stride_}, {to, plane_size_}, tile.pixels, outputs);
  }

 private:
  Columns<T> columns() const { return {columns_.get(), rows_}; }

  void place(const Tile& tile) {
    const int64_t width = y_.shape[3];
    int64_t i = tile.first_pixel / width;
    int64_t j = tile.first_pixel % width;
    for (int pixel = 0; pixel < tile.pixels; ++pixel) {
      samples_.row_starts[pixel] = T(job_.convolution.y.start(i));
      samples_.column_starts[pixel] = T(job_.convolution.x.start(j));
      if (++j == width) j = 0, ++i;
    }
    samples_.pixels = tile.pixels;
  }

  void sample(const Tile& tile, int64_t slab, Columns<T> to) {
    const int64_t group = slabs_.offset_group(slab);
    if (slab == 0 || group != slabs_.offset_group(slab - 1)) {
      const auto first_of = [&](const Tensor& tensor, int64_t planes) {
        return tile.image * (tensor.size() / y_.shape[0]) + group * planes * plane_size_ +
               tile.first_pixel;
      };
      samples_.first_offset = first_of(job_.offsets, 2 * taps_);
      samples_.first_mask = first_of(job_.mask, taps_);
      if (slabs_.packs()) {
        kernels_.find_taps(samples_, uint32_t(slabs_.width()), uint32_t(slabs_.zeros()),
                           tables_.get());
      }
    }
    if (slabs_.packs()) {
      kernels_.sample_slab(tables_.get(), taps_, tile.pixels, slabs_.packed(tile.image, slab),
                           slabs_.packed(tile.image, (slab + 1) % slabs_.count()),
                           slabs_.channels(slab), to);
    } else {
      kernels_.sample_in_place(samples_, slabs_.planes(tile.image, slab), slabs_.channels(slab),
                               to);
    }
  }

  // The columns hold the channels from `first` to `end`, which may belong to several groups.
  void multiply(int64_t first, int64_t end) const {
    const int64_t inputs = job_.weights.shape[1];
    const int64_t outputs = y_.shape[1] / job_.convolution.groups;
    const int64_t stride = inputs * taps_;
    for (int64_t channel = first, group = first / inputs; channel < end; ++group) {
      const int64_t next = lesser((group + 1) * inputs, end);
      const S* const weights =
          job_.weights.as<S>() + group * outputs * stride + (channel - group * inputs) * taps_;
      add_product({weights, stride}, outputs, (next - channel) * taps_,
                  columns().from((channel - first) * taps_), &sums_[group * outputs * stride_]);
      channel = next;
    }
  }

  void add_product(Matrix<const S> weights, int64_t outputs, int64_t depth, Columns<T> columns,
                   T* sums) const {
    if constexpr (std::is_same_v<S, T>) {
      kernels_.multiply(weights, outputs, depth, columns, samples_.pixels, {sums, stride_});
    } else {
      const Matrix<T> widened{widened_.get(), depth};
      for (int64_t first = 0; first < outputs; first += kWidenedOutputs) {
        const int64_t count = lesser(kWidenedOutputs, outputs - first);
        moves<S>().copy_in({weights.data + first * weights.stride, weights.stride}, widened, depth,
                           count);
        kernels_.multiply(widened, count, depth, columns, samples_.pixels,
                          {sums + first * stride_, stride_});
      }
    }
  }

  TileSamples<T> samples_{};
  const ConvolutionKernels<S>& kernels_ = kernels<ConvolutionKernels<S>>();
  const ConvolutionJob& job_;
  const Slabs<S>& slabs_;
  const Tensor& y_;
  int64_t plane_size_;
  int64_t taps_;
  int64_t step_;  // The slabs that are sampled before they are multiplied.
  int64_t rows_;
  int64_t stride_;  // Of the sums.
  Scratch<TileTaps<T>> tables_;
  Scratch<T> columns_;
  Scratch<T> sums_;
  Scratch<T> widened_;
};

template <class S>
void convolve_as(const ConvolutionJob& job, const Tensor& y, Context& context) {
  const int64_t pixels = y.shape[2] * y.shape[3];
  const int64_t samples = pixels * job.weights.shape[2] * job.weights.shape[3];
  const Slabs<S> slabs(job, samples, context);
  const double cycles = double(samples) * double(slabs.count()) * costs().slab_sample_cycles +
                        double(pixels) * double(job.weights.size()) * costs().product_cycles;
  const int64_t units = ceil_div(pixels, kMaxLanes);
  for (int64_t first = 0; first < y.shape[0]; first += slabs.batch()) {
    const int64_t images = lesser(slabs.batch(), y.shape[0] - first);
    slabs.pack(first, images, context);
    const int threads = threads_for(cycles * double(images), context);
    // Smaller tiles, so that each thread has as many. No sum depends on them.
    const int64_t tiles =
        lesser(round_up(ceil_div(pixels, kTilePixels), ceil_div(threads, images)), units);
    const auto start = [&](int64_t tile) {
      return lesser(tile * units / tiles * kMaxLanes, pixels);
    };
    // Neighbouring tiles read the same rows, so a thread takes several.
    const int64_t run = ceil_div(images * tiles, 4 * tasks_for(threads));
    run_workers(context, threads, ceil_div(images * tiles, run), [&] {
      return [&, worker = TileWorker<S>(job, slabs, y, context)](int64_t task) mutable {
        for (int64_t k = task * run; k < lesser((task + 1) * run, images * tiles); ++k) {
          const int64_t tile = k % tiles;
          worker.run({first + k / tiles, start(tile), int(start(tile + 1) - start(tile))});
        }
      };
    });
  }
}

}  // namespace

void CpuBackend::convolve(const ConvolutionJob& job, const Tensor& y, Context& context) const {
  if (y.size() == 0) return;
  with_float_type(y.dtype, [&](auto element) { convolve_as<decltype(element)>(job, y, context); });
}

}  // namespace ortops::cpu
