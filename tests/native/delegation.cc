// Prints the runs of the built-in DeformConv for two images, whose offsets and mask have the given
// side. A line has each tensor's shape, and how many elements into the node's own it starts.
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "schema/node.h"
#include "schema/registry.h"

using namespace ortops;

int main(int /*count*/, char** arguments) {
  const int64_t side = std::atoll(arguments[1]);
  const auto attribute = [](const char* name) -> AttributeValue {
    return int64_t{std::strcmp(name, "stride") == 0    ? 2
                   : std::strcmp(name, "padding") == 0 ? 0
                                                       : 1};
  };
  const Node node(find_schema("MMCVModulatedDeformConv2d"), attribute, 1);
  static float memory[1000];
  const auto tensor = [](const Shape& shape) { return Tensor{memory, DType::kFloat32, shape}; };
  const Tensors inputs{tensor({2, 3, 4, 4}), tensor({2, 2, side, side}), tensor({2, 1, side, side}),
                       tensor({5, 3, 1, 1})};
  for (const Tensors& run : node.delegation()->runs(inputs, tensor(node.infer(inputs)[0].shape))) {
    for (const Tensor& part : run) {
      if (!part.present()) std::printf("none ");
      if (part.present())
        std::printf("%s+%td ", to_string(part.shape).c_str(), part.as<float>() - memory);
    }
    std::printf("\n");
  }
}
