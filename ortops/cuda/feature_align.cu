// Each image counts as one RoI, whose bins are the pixels of the map.
#include "cuda/cuda_backend.h"
#include "cuda/sums.cuh"
#include "cuda/taps.cuh"

namespace ortops::cuda {
namespace {

struct PlacedImage : Placed {
  int64_t first_box;
};

template <class T>
struct RefinedPixel {
  static constexpr int32_t group = 0;

  T factor;
  int32_t pixel = 0;
  int32_t points = 0;
  PixelBox<T> box = {};
  MapAxes<T> axes = {};

  template <class Sum, bool kScatters = false, class Tap>
  __device__ __forceinline__ void for_each_tap(const Tap& tap) const {
    tap(0, pixel, Sum(1));
    for (int32_t index = 0; index < points; ++index) {
      const Point<T> point = box.point(index);
      if (axes.contain(point)) corners_at(axes, point).emit(tap);
    }
  }
};

template <class S, class T = Compute<S>>
struct BoxSampler {
  FeatureAlign sampling;
  Reals<T> boxes;
  Map<S> features;

  __device__ __forceinline__ PlacedImage place(int64_t image) const {
    const MapLayout& layout = features.layout;
    return {{layout.offset(image, 0, 0), 1 + 4 * sampling.points},
            image * layout.height * layout.width};
  }

  __device__ __forceinline__ const Map<S>& map(const Placed& /*image*/) const { return features; }

  __device__ __forceinline__ RefinedPixel<T> bin(const PlacedImage& image, int32_t pixel) const {
    const int64_t first = (image.first_box + pixel) * 5;
    if (read_box(boxes, first, true).fault != RoiFault::kNone) return {T(NAN)};
    return {1, pixel, sampling.points,
            pixel_box<T>(
                sampling, [&](int column) { return boxes[first + column]; },
                [](T cx, T cy, T radians) { return placement(cx, cy, radians); }),
            map_axes<T>(features.layout, sampling.border)};
  }
};

template <class S>
PoolArguments<S, BoxSampler<S>> arguments_of(const FeatureAlignJob& job, const Tensor& dx) {
  const Shape& shape = job.features.shape;
  const Map<S> map(job.features, dx);
  return {{shape[0], shape[1], shape[2] * shape[3], job.features.channels_last},
          1,
          map.is_packed(),
          {job.sampling, reals<Compute<S>>(job.boxes), map}};
}

}  // namespace

void CudaBackend::feature_align(const FeatureAlignJob& job, const Tensor& y,
                                Context& context) const {
  with_float_type(y.dtype, [&](auto element) {
    using S = decltype(element);
    auto arguments = arguments_of<S>(job, {});
    arguments.y = y.as<S>();
    launch_tasks(gather_sums<S, BoxSampler<S>>, arguments, context);
  });
}

void CudaBackend::feature_align_backward(const FeatureAlignJob& job, const Tensor& dy,
                                         const Tensor& dx, Context& context) const {
  if (dx.size() == 0) return;
  fill_with_zeros(dx, context);
  with_float_type(dy.dtype, [&](auto element) {
    using S = decltype(element);
    auto arguments = arguments_of<S>(job, dx);
    arguments.dy = dy.as<S>();
    launch_tasks(scatter_sums<S, BoxSampler<S>>, arguments, context);
  });
}

}  // namespace ortops::cuda
