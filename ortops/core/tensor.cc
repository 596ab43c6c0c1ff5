#include "core/tensor.h"

#include <functional>
#include <numeric>

#include "core/error.h"

namespace ortops {

int64_t Tensor::size() const {
  if (!present()) return 0;
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

size_t Tensor::bytes() const {
  if (dtype == DType::kFloat16) return size_t(size()) * 2;
  return size_t(size()) * (dtype == DType::kFloat64 || dtype == DType::kInt64 ? 8 : 4);
}

std::string to_string(DType dtype) {
  switch (dtype) {
    case DType::kFloat16:
      return "float16";
    case DType::kFloat32:
      return "float32";
    case DType::kFloat64:
      return "float64";
    case DType::kInt32:
      return "int32";
    case DType::kInt64:
      return "int64";
    default:
      return concatenate("of ONNX type ", int32_t(dtype));
  }
}

std::string to_string(const Shape& shape) {
  std::string text;
  for (const int64_t dimension : shape) {
    if (!text.empty()) text += ',';
    text += is_known(dimension) ? std::to_string(dimension) : "?";
  }
  return '[' + text + ']';
}

void check_size(const char* name, const Shape& shape) {
  // Zeros count as ones, so that strides cannot overflow in an empty tensor either.
  double elements = 1;
  for (const int64_t dimension : shape) elements *= double(greater<int64_t>(dimension, 1));
  if (elements > 0x1p56) {
    fail(name, " has shape ", to_string(shape), ", which overflows the limit of 2^56 elements");
  }
}

}  // namespace ortops
