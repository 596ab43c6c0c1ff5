#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "core/scalar.h"

namespace ortops {

// The values are ONNX's, so that no boundary has to translate them.
enum class DType : int32_t {
  kAbsent = 0,
  kFloat32 = 1,
  kInt32 = 6,
  kInt64 = 7,
  kFloat16 = 10,
  kFloat64 = 11,
};

// During shape inference a dimension may be negative: kUnknown, or below that a symbol of the
// caller's, which an output can inherit.
using Shape = std::vector<int64_t>;
constexpr int64_t kUnknown = -1;

inline bool is_known(int64_t dimension) { return dimension >= 0; }
inline bool differ(int64_t a, int64_t b) { return is_known(a) && is_known(b) && a != b; }
inline int64_t known_product(int64_t a, int64_t b) {
  return is_known(a) && is_known(b) ? a * b : kUnknown;
}
inline bool matches(const Shape& a, const Shape& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(), std::not_fn(differ));
}

// A view of dense memory that someone else owns.
struct Tensor {
  void* data = nullptr;
  DType dtype = DType::kAbsent;
  Shape shape;
  bool channels_last = false;  // The shape is [N,C,H,W], but memory is ordered N, H, W, C.

  bool present() const { return dtype != DType::kAbsent; }
  int64_t size() const;
  size_t bytes() const;

  template <class S>
  S* as() const {
    return static_cast<S*>(data);
  }
};
using Tensors = std::vector<Tensor>;

// Where the elements of an [N,C,H,W] tensor lie, in either layout.
struct MapLayout {
  int64_t images;
  int64_t height;
  int64_t width;
  int64_t image_stride;
  int64_t channel_stride;
  int64_t pixel_stride;

  ORTOPS_INLINE int64_t offset(int64_t image, int64_t channel, int64_t pixel) const {
    return image * image_stride + channel * channel_stride + pixel * pixel_stride;
  }
};

inline MapLayout map_layout(const Tensor& map) {
  const int64_t channels = map.shape[1];
  const int64_t pixels = map.shape[2] * map.shape[3];
  return {map.shape[0],
          map.shape[2],
          map.shape[3],
          channels * pixels,
          map.channels_last ? 1 : pixels,
          map.channels_last ? channels : 1};
}

std::string to_string(DType dtype);
std::string to_string(const Shape& shape);

// Fails unless the size in bytes of a tensor of this shape fits an integer with room to spare.
void check_size(const char* name, const Shape& shape);

inline DType compute_dtype(DType dtype) {
  return dtype == DType::kFloat16 ? DType::kFloat32 : dtype;
}

// Calls `visit` with a value of the C++ type of a floating-point `dtype`.
template <class Visit>
void with_float_type(DType dtype, const Visit& visit) {
  if (dtype == DType::kFloat16) return visit(Half{});
  if (dtype == DType::kFloat32) return visit(float{});
  return visit(double{});
}

}  // namespace ortops
