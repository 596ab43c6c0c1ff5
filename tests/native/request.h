// Tensors for the C interface, each in an allocation of exactly its size, so that AddressSanitizer
// sees any access outside one.
#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "capi/ortops.h"
#include "core/tensor.h"

struct OwnedTensor {
  int32_t dtype = 0;
  int32_t channels_last = 0;
  std::vector<int64_t> shape;
  std::vector<char> bytes;

  size_t size_in_bytes() const {
    return ortops::Tensor{nullptr, ortops::DType(dtype), shape}.bytes();
  }
  OrtopsTensor view() {
    return {bytes.data(), shape.data(), int32_t(shape.size()), dtype, channels_last};
  }
};

struct OwnedAttribute {
  std::vector<char> name;  // With its terminator.
  int32_t type = 0;
  int32_t count = 0;
  std::vector<char> values;
};

// One use of the C interface. It is a backward pass if any gradient is `wanted`.
struct Request {
  std::vector<char> name;
  std::vector<OwnedAttribute> attributes;
  int32_t output_count = 1;
  int32_t threads = 1;
  std::vector<OwnedTensor> inputs;
  uint64_t wanted = 0;
  OwnedTensor output_gradient;

  OrtopsStatus create(OrtopsNode** node) const {
    std::vector<OrtopsAttribute> table;
    for (const OwnedAttribute& item : attributes) {
      table.push_back({item.name.data(), item.type, item.count, item.values.data()});
    }
    return ortops_create(name.data(), table.data(), int32_t(table.size()), output_count, node);
  }

  // An output of more than `most_bytes` fails to be allocated.
  OrtopsStatus run(const OrtopsNode* node, int32_t device, size_t most_bytes,
                   std::vector<OwnedTensor>& outputs) {
    std::pair<size_t, std::vector<OwnedTensor>*> state{most_bytes, &outputs};
    const OrtopsAllocate allocate = [](void* opaque, int32_t /*index*/, OrtopsTensor* output) {
      const auto [most, list] = *static_cast<decltype(state)*>(opaque);
      OwnedTensor tensor{
          output->dtype, output->channels_last, {output->shape, output->shape + output->rank}, {}};
      if (tensor.size_in_bytes() > most) return 0;
      // Not zeros, so that an element that is never written shows.
      tensor.bytes.assign(tensor.size_in_bytes(), 0x55);
      output->data = tensor.bytes.data();
      list->push_back(std::move(tensor));
      return 1;
    };
    const OrtopsHost host{device, threads, nullptr, allocate, &state};
    std::vector<OrtopsTensor> views;
    for (OwnedTensor& input : inputs) views.push_back(input.view());
    if (wanted == 0) return ortops_forward(node, views.data(), int32_t(views.size()), &host);
    const OrtopsTensor gradient = output_gradient.view();
    return ortops_backward(node, views.data(), int32_t(views.size()), &gradient, wanted, &host);
  }
};
