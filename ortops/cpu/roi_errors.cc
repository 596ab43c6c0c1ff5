#include "cpu/roi_errors.h"

#include <string>

#include "core/error.h"

namespace ortops::cpu {

void reject_box(RoiFault fault, const char* name, const Tensor& boxes, int64_t row,
                int64_t images) {
  Shape place(boxes.shape.size() - 1);
  int64_t rest = row;
  for (size_t axis = place.size(); axis-- > 0; rest /= boxes.shape[axis]) {
    place[axis] = rest % boxes.shape[axis];
  }
  const std::string label = name + to_string(place);

  const int64_t columns = boxes.shape.back();
  const auto field = [&](int64_t column) {
    const int64_t index = row * columns + column;
    return boxes.dtype == DType::kFloat64 ? reals<double>(boxes)[index]
                                          : reals<float>(boxes)[index];
  };
  if (fault == RoiFault::kBatchIndex) {
    fail(label, " has batch index ", field(0), ", but X holds ", images,
         images == 1 ? " image" : " images",
         images > 0 ? concatenate(" (valid: 0 to ", images - 1, ')') : "");
  }
  std::string fields;
  for (int64_t column = 0; column < columns; ++column) {
    fields += concatenate(column == 0 ? "" : ", ", field(column));
  }
  if (fault == RoiFault::kNotFinite) fail(label, " is (", fields, "), but must be finite");
  fail(label, " is (", fields, "), which needs more than the limit of 2^26 sample points");
}

}  // namespace ortops::cpu
