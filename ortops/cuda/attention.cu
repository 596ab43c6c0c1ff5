// Deformable attention. A team of neighbouring lanes takes one head of one query. Its lanes lie
// along the channels, so that each read is one run of memory.
#include <algorithm>

#include "cuda/cuda_backend.h"
#include "cuda/launch.cuh"

namespace ortops::cuda {
namespace {

// A lane finds each tap once for this many channels.
constexpr int kLaneChannels = 4;
// They travel among the kernel's arguments.
constexpr int kMostLevels = 128;

template <class S, class T = Compute<S>>
struct AttentionArguments {
  Attention attention;
  int team_bits;  // A team has 2^team_bits lanes.
  const S* value;
  Reals<T> locations;
  Reals<T> weights;
  Reals<T> references;
  S* y = nullptr;
  const S* dy = nullptr;
  T* value_gradient = nullptr;
  T* location_gradient = nullptr;
  T* weight_gradient = nullptr;
  AttentionLevel levels[kMostLevels] = {};

  ORTOPS_INLINE int64_t teams() const {
    return attention.images * attention.queries * attention.heads;
  }
};

struct Member {
  bool is_spare;  // It repeats the last team's reads, for the sake of shuffles, and writes nothing.
  int lane;
  int64_t team;
  int64_t row;
  int64_t first_element;  // Of its head, in its image's first pixel.
};

template <class S>
__device__ __forceinline__ Member member_of(const AttentionArguments<S>& job) {
  const Attention& attention = job.attention;
  const int64_t team = lesser(global_thread() >> job.team_bits, job.teams() - 1);
  const int64_t row = team / attention.heads;
  const int64_t head = team - row * attention.heads;
  return {
      global_thread() >> job.team_bits > team, int(threadIdx.x % (1U << job.team_bits)), team, row,
      (row / attention.queries * attention.pixels * attention.heads + head) * attention.channels};
}

template <class T>
struct Sample {
  int64_t point;  // Among all those of the tensor.
  Point<T> size;
  AxisTaps<T> row;
  AxisTaps<T> column;
  int32_t pixels[4];  // Row by row. -1 is off the map.
  T weights[4];
};

// Calls visit(sample) for each of a team's points. Only the fused node `kMayRefer`.
template <bool kMayRefer, class S, class T = Compute<S>, class Visit>
__device__ __forceinline__ void for_each_sample(const AttentionArguments<S>& job,
                                                const Member& member, const Visit& visit) {
  const Attention& attention = job.attention;
  Sample<T> sample;
  sample.point = member.team * attention.points;
  for (int32_t level = 0, left = int32_t(attention.points); left > 0; ++level) {
    const int32_t height = job.levels[level].height;
    const int32_t width = job.levels[level].width;
    const int32_t count = job.levels[level].points;
    const Point<T> last{last_pixel<T>(width), last_pixel<T>(height)};
    sample.size = {T(width), T(height)};
#pragma unroll 1
    for (const int32_t end = left - count; left > end; --left, ++sample.point) {
      const auto taps_along = [&](int axis, T size) {
        T location = job.locations[2 * sample.point + axis];
        if (kMayRefer && attention.reference_fields > 0) {
          location = attention.location(
              location, attention.reference(job.references, member.row, level, axis), size,
              T(count));
        }
        return attention_taps(location, size);
      };
      sample.column = taps_along(0, sample.size.x);
      sample.row = taps_along(1, sample.size.y);
      for_each_corner(sample.row, sample.column, [&](int i, int j, T weight) {
        const T row = i == 0 ? sample.row.low : sample.row.high;
        const T column = j == 0 ? sample.column.low : sample.column.high;
        sample.weights[2 * i + j] = weight;
        sample.pixels[2 * i + j] =
            is_pixel(row, last.y) && is_pixel(column, last.x)
                ? job.levels[level].start + int32_t(row) * width + int32_t(column)
                : -1;
      });
      visit(sample);
    }
  }
}

// A lane's channels are `step` apart, and it has those before `room`. This is no closure, for the
// reason that taps.cuh gives.
template <class S, class T>
__device__ __forceinline__ void add_sample(T (&sums)[kLaneChannels], const Sample<T>& sample,
                                           T share, const S* value, int32_t stride, int step,
                                           int32_t room) {
#pragma unroll
  for (int corner = 0; corner < 4; ++corner) {
    const S* pixel = value + int64_t{greater(sample.pixels[corner], 0)} * stride;
#pragma unroll
    for (int k = 0; k < kLaneChannels; ++k, pixel += k * step < room ? step : 0) {
      const bool reads = sample.pixels[corner] >= 0 && k * step < room;
      sums[k] = fused(sample.weights[corner] * share, reads ? T(widen(*pixel)) : T(0), sums[k]);
    }
  }
}

template <class S, bool kFused>
__global__ void __launch_bounds__(kBlock, kLeastBlocks<S>)
    sum_samples(const __grid_constant__ AttentionArguments<S> job) {
  using T = Compute<S>;
  using std::exp;
  const Attention& attention = job.attention;
  const Member member = member_of(job);
  if (member.is_spare) return;
  const bool softmax = kFused && attention.softmax;
  T largest = lowest_finite<T>();
  for (int64_t k = 0; softmax && k < attention.points; ++k) {
    largest = greater(largest, job.weights[member.team * attention.points + k]);
  }
  const int step = 1 << job.team_bits;
  const auto stride = int32_t(attention.heads * attention.channels);
  for (int32_t room = int32_t(attention.channels) - member.lane; room > 0;
       room -= kLaneChannels * step) {
    const int64_t first = attention.channels - room;
    T sums[kLaneChannels] = {};
    T total = softmax ? 0 : 1;
    for_each_sample<kFused>(job, member, [&](const Sample<T>& sample) {
      const T share =
          softmax ? exp(job.weights[sample.point] - largest) : job.weights[sample.point];
      if (softmax) total += share;
      add_sample(sums, sample, share, job.value + member.first_element + first, stride, step, room);
    });
#pragma unroll
    for (int k = 0; k < kLaneChannels; ++k) {
      if (k * step >= room) break;
      job.y[member.team * attention.channels + first + k * step] = narrow<S>(sums[k] / total);
    }
  }
}

template <class T>
__device__ __forceinline__ T team_sum(T value, int team_bits) {
  for (int bit = 0; bit < team_bits; ++bit) {
    value += __shfl_sync(~0U, value, int(threadIdx.x % kWarp) ^ 1 << bit);
  }
  return value;
}

// Adds to the gradient of a pixel, and returns the lane's part of its product with the output's.
template <class S, class T>
__device__ __forceinline__ T visit_pixel(const AttentionArguments<S>& job, const Member& member,
                                         int32_t pixel, T weight) {
  if (pixel < 0 || member.is_spare) return 0;
  const auto channels = uint32_t(job.attention.channels);
  const int64_t first = member.first_element + pixel * (job.attention.heads * channels);
  T dot = 0;
#pragma unroll 1
  for (auto c = uint32_t(member.lane); c < channels; c += 1U << job.team_bits) {
    const T share = widen(job.dy[member.team * channels + c]);
    dot = fused(share, T(widen(job.value[first + c])), dot);
    if (job.value_gradient != nullptr) atomicAdd(job.value_gradient + first + c, weight * share);
  }
  return dot;
}

template <class S>
__global__ void __launch_bounds__(kBlock, kLeastBlocks<S>)
    differentiate_samples(const __grid_constant__ AttentionArguments<S> job) {
  using T = Compute<S>;
  const Member member = member_of(job);
  for_each_sample<false>(job, member, [&](const Sample<T>& sample) {
    const T share = job.weights[sample.point];
    T dots[4];
#pragma unroll
    for (int k = 0; k < 4; ++k)
      dots[k] = visit_pixel(job, member, sample.pixels[k], sample.weights[k] * share);
    const PointGradient<T> own =
        point_gradient(dots, sample.row, sample.column, share, sample.size);
    const auto put = [&](T* to, int64_t index, T part) {
      if (to == nullptr) return;
      const T sum = team_sum(part, job.team_bits);
      if (member.lane == 0 && !member.is_spare) to[index] = sum;
    };
    put(job.weight_gradient, sample.point, own.weight);
    put(job.location_gradient, 2 * sample.point, own.location.x);
    put(job.location_gradient, 2 * sample.point + 1, own.location.y);
  });
}

template <class S, class T = Compute<S>>
AttentionArguments<S> arguments_of(const AttentionJob& job) {
  if (job.levels.size() > kMostLevels) {
    fail("there are ", job.levels.size(), " levels, but on CUDA the limit is ", kMostLevels);
  }
  const int64_t lanes = lesser<int64_t>(ceil_div(job.attention.channels, kLaneChannels), kWarp);
  AttentionArguments<S> arguments{job.attention,         bit_width(uint64_t(lanes - 1)),
                                  job.value.as<S>(),     reals<T>(job.locations),
                                  reals<T>(job.weights), reals<T>(job.references)};
  std::copy(job.levels.begin(), job.levels.end(), arguments.levels);
  return arguments;
}

template <class S>
void launch_teams(void (*kernel)(AttentionArguments<S>), const AttentionArguments<S>& arguments,
                  const Context& context) {
  launch(kernel, ceil_div(arguments.teams() << arguments.team_bits, kBlock), kBlock, arguments,
         context);
}

}  // namespace

void CudaBackend::attend(const AttentionJob& job, const Tensor& y, Context& context) const {
  const Attention& attention = job.attention;
  if (y.size() == 0 || attention.reads_nothing()) return fill_with_zeros(y, context);
  with_float_type(y.dtype, [&](auto element) {
    using S = decltype(element);
    AttentionArguments<S> arguments = arguments_of<S>(job);
    arguments.y = y.as<S>();
    const bool is_fused = attention.softmax || attention.reference_fields > 0;
    launch_teams(is_fused ? sum_samples<S, true> : sum_samples<S, false>, arguments, context);
  });
}

void CudaBackend::attend_backward(const AttentionJob& job, const Tensor& dy,
                                  const AttentionGradients& gradients, Context& context) const {
  for (const Tensor* gradient : {&gradients.value, &gradients.locations, &gradients.weights}) {
    fill_with_zeros(*gradient, context);
  }
  if (dy.size() == 0 || job.attention.reads_nothing()) return;
  with_float_type(dy.dtype, [&](auto element) {
    using S = decltype(element);
    AttentionArguments<S> arguments = arguments_of<S>(job);
    arguments.dy = dy.as<S>();
    arguments.value_gradient = gradients.value.as<Compute<S>>();
    arguments.location_gradient = gradients.locations.as<Compute<S>>();
    arguments.weight_gradient = gradients.weights.as<Compute<S>>();
    launch_teams(differentiate_samples<S>, arguments, context);
  });
}

}  // namespace ortops::cuda
