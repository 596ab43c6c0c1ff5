// Deformable attention. A team of neighbouring lanes takes one head of one query. Each lane finds
// the taps of one point for all of them, and then they lie along the channels, so that each read is
// one run of memory. A block takes one head of neighbouring queries, which tend to share pixels.
#include <algorithm>

#include "cuda/channels.cuh"
#include "cuda/cuda_backend.h"

namespace ortops::cuda {
namespace {

// They travel among the kernel's arguments.
constexpr int kMostLevels = 128;

template <class S, class T = Compute<S>>
struct AttentionArguments {
  Attention attention;
  const S* value;
  Reals<T> locations;
  Reals<T> weights;
  Reals<T> references;
  int team_bits = 0;  // A team has 2^team_bits lanes.
  S* y = nullptr;
  const S* dy = nullptr;
  T* value_gradient = nullptr;
  T* location_gradient = nullptr;
  T* weight_gradient = nullptr;
  AttentionLevel levels[kMostLevels] = {};
};

struct Member {
  bool is_spare;  // It repeats the last query, since its warp waits for it, and writes nothing.
  int lanes;
  int lane;
  int64_t row;
  int64_t team;
  int64_t first_element;  // Of its head, in its image's first pixel.

  // The thread of one of the team's lanes.
  __device__ __forceinline__ int thread(int other) const { return int(threadIdx.x) - lane + other; }

  template <class T, class Join>
  __device__ __forceinline__ T joined(T value, const Join& join) const {
    for (int bit = 1; bit < lanes; bit *= 2)
      value = join(value, from_lane(value, int(threadIdx.x) ^ bit));
    return value;
  }

  template <class T>
  __device__ __forceinline__ T sum(T value) const {
    return joined(value, [](T a, T b) { return a + b; });
  }
};

template <class S>
__device__ __forceinline__ Member member_of(const AttentionArguments<S>& job) {
  const Attention& attention = job.attention;
  const int lanes = 1 << job.team_bits;
  const auto heads = uint32_t(attention.heads);
  const int64_t head = blockIdx.x % heads;
  const int64_t wanted = (int64_t{blockIdx.x / heads} * kBlock + threadIdx.x) >> job.team_bits;
  const int64_t row = lesser(wanted, attention.images * attention.queries - 1);
  return {wanted > row,
          lanes,
          int(threadIdx.x) & (lanes - 1),
          row,
          row * heads + head,
          (row / attention.queries * attention.pixels * heads + head) * attention.channels};
}

// Row by row. A pixel of -1 is off the map.
template <class T>
struct alignas(16) PointTaps {
  int32_t pixels[4];
  T weights[4];
};

template <class T>
struct Sample {
  Point<T> size;
  AxisTaps<T> row;
  AxisTaps<T> column;
  PointTaps<T> taps;
};

// Its weights include `share`.
template <class S, class T>
__device__ __forceinline__ Sample<T> sample_of(const AttentionArguments<S>& job,
                                               const Member& member, int32_t point, T share) {
  const Attention& attention = job.attention;
  int32_t index = 0;
  for (int32_t left = point; left >= job.levels[index].points; ++index)
    left -= job.levels[index].points;
  const AttentionLevel level = job.levels[index];
  const auto taps_along = [&](int axis, T size) {
    T location = job.locations[2 * (member.team * attention.points + point) + axis];
    if (attention.reference_fields > 0) {
      location =
          attention.location(location, attention.reference(job.references, member.row, index, axis),
                             size, T(level.points));
    }
    return attention_taps(location, size);
  };
  Sample<T> sample{{T(level.width), T(level.height)},
                   taps_along(1, T(level.height)),
                   taps_along(0, T(level.width)),
                   {}};
  const Point<T> last{last_pixel<T>(level.width), last_pixel<T>(level.height)};
  for_each_corner(sample.row, sample.column, [&](int i, int j, T weight) {
    const T row = i == 0 ? sample.row.low : sample.row.high;
    const T column = j == 0 ? sample.column.low : sample.column.high;
    sample.taps.weights[2 * i + j] = weight * share;
    sample.taps.pixels[2 * i + j] = is_pixel(row, last.y) && is_pixel(column, last.x)
                                        ? level.start + int32_t(row) * level.width + int32_t(column)
                                        : -1;
  });
  return sample;
}

// A lane's channels of a pixel, or zeros if it is off the map.
template <class S, int kWidth>
__device__ __forceinline__ void read_pixel(const S* value, int32_t pixel, int32_t stride,
                                           Compute<S> (&values)[kWidth]) {
  for (Compute<S>& own : values) own = 0;
  if (pixel >= 0) load_pack(value + int64_t{pixel} * stride, values);
}

template <class S, int kWidth>
__global__ void __launch_bounds__(kBlock, kLeastBlocks<S>)
    sum_samples(const __grid_constant__ AttentionArguments<S> job) {
  using T = Compute<S>;
  using std::exp;
  __shared__ PointTaps<T> listed[kBlock];
  const Attention& attention = job.attention;
  const Member member = member_of(job);
  const auto points = int32_t(attention.points);
  const auto channels = int32_t(attention.channels);
  const auto weight_of = [&](int32_t point) { return job.weights[member.team * points + point]; };
  T largest = lowest_finite<T>();
  if (attention.softmax) {
    for (int32_t k = member.lane; k < points; k += member.lanes)
      largest = greater(largest, weight_of(k));
    largest = member.joined(largest, [](T a, T b) { return greater(a, b); });
  }
  for (int32_t room = channels; room > 0; room -= kWidth * member.lanes) {
    // A lane with no channels left reads the last ones again.
    const int32_t channel = channels - greater(room - member.lane * kWidth, kWidth);
    T sums[kWidth] = {};
    T total = 0;
    for (int32_t first = 0; first < points; first += member.lanes) {
      __syncwarp();
      if (const int32_t point = first + member.lane; point < points) {
        const T share = attention.softmax ? exp(weight_of(point) - largest) : weight_of(point);
        total += share;
        listed[threadIdx.x] = sample_of(job, member, point, share).taps;
      }
      __syncwarp();
#pragma unroll 2
      for (int other = 0; other < lesser(member.lanes, points - first); ++other) {
        const PointTaps<T> taps = listed[member.thread(other)];
#pragma unroll
        for (int corner = 0; corner < 4; ++corner) {
          T values[kWidth];
          read_pixel(job.value + member.first_element + channel, taps.pixels[corner],
                     int32_t(attention.heads) * channels, values);
#pragma unroll
          for (int k = 0; k < kWidth; ++k)
            sums[k] = fused(taps.weights[corner], values[k], sums[k]);
        }
      }
    }
    if (attention.softmax) {
      total = member.sum(total);
      for (T& sum : sums) sum /= total;
    }
    if (!member.is_spare && member.lane * kWidth < room)
      store_pack(job.y + member.team * channels + channel, sums);
  }
}

// Adds to the gradients of a point's pixels, and to `dots` the lane's part of their products with
// the output's gradient.
template <class S, class T>
__device__ __forceinline__ void visit_pixels(const AttentionArguments<S>& job, const Member& member,
                                             const PointTaps<T>& taps, T (&dots)[4]) {
  const auto channels = uint32_t(job.attention.channels);
  const auto stride = int32_t(job.attention.heads * channels);
#pragma unroll 1
  for (auto channel = uint32_t(member.lane); channel < channels; channel += member.lanes) {
    const T share = widen(job.dy[member.team * channels + channel]);
    const int64_t first = member.first_element + channel;
    T values[4][1];
#pragma unroll
    for (int k = 0; k < 4; ++k) read_pixel(job.value + first, taps.pixels[k], stride, values[k]);
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      if (taps.pixels[k] < 0) continue;
      dots[k] = fused(share, values[k][0], dots[k]);
      if (job.value_gradient == nullptr) continue;
      atomicAdd(job.value_gradient + first + int64_t{taps.pixels[k]} * stride,
                taps.weights[k] * share);
    }
  }
}

// A lane takes one channel at a time, so that a team's atomic additions fill whole sectors.
template <class S>
__global__ void __launch_bounds__(kBlock, kLeastBlocks<S>)
    differentiate_samples(const __grid_constant__ AttentionArguments<S> job) {
  using T = Compute<S>;
  __shared__ Sample<T> samples[kBlock];
  const Member member = member_of(job);
  const auto points = int32_t(job.attention.points);
  for (int32_t first = 0; first < points; first += member.lanes) {
    const int32_t point = lesser(first + member.lane, points - 1);
    const int64_t index = member.team * points + point;
    const T share = job.weights[index];
    __syncwarp();
    samples[threadIdx.x] = sample_of(job, member, point, share);
    __syncwarp();
    T own_dots[4] = {};
    for (int other = 0; other < lesser(member.lanes, points - first); ++other) {
      const PointTaps<T> taps = samples[member.thread(other)].taps;
      T dots[4] = {};
      if (!member.is_spare) visit_pixels(job, member, taps, dots);
#pragma unroll
      for (int corner = 0; corner < 4; ++corner) {
        const T dot = member.sum(dots[corner]);
        if (other == member.lane) own_dots[corner] = dot;
      }
    }
    if (member.is_spare || first + member.lane >= points) continue;
    const Sample<T>& sample = samples[threadIdx.x];
    const PointGradient<T> own =
        point_gradient(own_dots, sample.row, sample.column, share, sample.size);
    if (job.weight_gradient != nullptr) job.weight_gradient[index] = own.weight;
    if (job.location_gradient == nullptr) continue;
    job.location_gradient[2 * index] = own.location.x;
    job.location_gradient[2 * index + 1] = own.location.y;
  }
}

template <class S, class T = Compute<S>>
AttentionArguments<S> arguments_of(const AttentionJob& job) {
  if (job.levels.size() > kMostLevels) {
    fail("there are ", job.levels.size(), " levels, but on CUDA the limit is ", kMostLevels);
  }
  AttentionArguments<S> arguments{job.attention, job.value.as<S>(), reals<T>(job.locations),
                                  reals<T>(job.weights), reals<T>(job.references)};
  std::copy(job.levels.begin(), job.levels.end(), arguments.levels);
  return arguments;
}

// A team has a lane for each `width` channels, as far as a warp allows.
template <class S>
void launch_teams(void (*kernel)(AttentionArguments<S>), int width, AttentionArguments<S> arguments,
                  const Context& context) {
  const Attention& attention = arguments.attention;
  arguments.team_bits =
      bit_width(uint64_t(lesser<int64_t>(ceil_div(attention.channels, width), kWarp) - 1));
  const int64_t threads = attention.images * attention.queries << arguments.team_bits;
  launch(kernel, ceil_div(threads, kBlock) * attention.heads, kBlock, arguments, context);
}

}  // namespace

void CudaBackend::attend(const AttentionJob& job, const Tensor& y, Context& context) const {
  const Attention& attention = job.attention;
  if (y.size() == 0 || attention.reads_nothing()) return fill_with_zeros(y, context);
  with_float_type(y.dtype, [&](auto element) {
    using S = decltype(element);
    AttentionArguments<S> arguments = arguments_of<S>(job);
    arguments.y = y.as<S>();
    if (holds_packs(arguments.value, attention.channels) &&
        holds_packs(arguments.y, attention.channels)) {
      constexpr int kWidth = std::min(kPackWidth<S>, 4);
      return launch_teams(sum_samples<S, kWidth>, kWidth, arguments, context);
    }
    launch_teams(sum_samples<S, 1>, 1, arguments, context);
  });
}

void CudaBackend::attend_backward(const AttentionJob& job, const Tensor& dy,
                                  const AttentionGradients& gradients, Context& context) const {
  fill_with_zeros(gradients.value, context);
  if (dy.size() == 0 || job.attention.reads_nothing()) {
    fill_with_zeros(gradients.locations, context);
    return fill_with_zeros(gradients.weights, context);
  }
  with_float_type(dy.dtype, [&](auto element) {
    using S = decltype(element);
    AttentionArguments<S> arguments = arguments_of<S>(job);
    arguments.dy = dy.as<S>();
    arguments.value_gradient = gradients.value.as<Compute<S>>();
    arguments.location_gradient = gradients.locations.as<Compute<S>>();
    arguments.weight_gradient = gradients.weights.as<Compute<S>>();
    launch_teams(differentiate_samples<S>, 4, arguments, context);
  });
}

}  // namespace ortops::cuda
