// Runs a model that holds one RoIPool node, through ONNX Runtime's C++ API.
// Usage: run_model LIBRARY MODEL
#include <onnxruntime_cxx_api.h>

#include <array>
#include <iostream>
#include <numeric>
#include <vector>

int main(int count, char** arguments) try {
  if (count != 3) {
    std::cerr << "usage: run_model LIBRARY MODEL\n";
    return 2;
  }
  const Ort::Env environment;
  Ort::SessionOptions options;
  options.RegisterCustomOpsLibrary(arguments[1]);
  Ort::Session session(environment, arguments[2], options);

  std::vector<float> x(16);
  std::iota(x.begin(), x.end(), 0.0F);
  std::vector<float> rois = {0, 0, 0, 3, 3};
  const auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  const auto tensor = [&](std::vector<float>& values, const std::vector<int64_t>& shape) {
    return Ort::Value::CreateTensor(memory, values.data(), values.size(), shape.data(),
                                    shape.size());
  };
  const std::array inputs = {tensor(x, {1, 1, 4, 4}), tensor(rois, {1, 5})};
  const std::array input_names = {"X", "rois"};
  const char* output_name = "Y";
  const auto outputs =
      session.Run({}, input_names.data(), inputs.data(), inputs.size(), &output_name, 1);

  const size_t size = outputs[0].GetTensorTypeAndShapeInfo().GetElementCount();
  for (size_t index = 0; index < size; ++index)
    std::cout << outputs[0].GetTensorData<float>()[index] << '\n';
} catch (const Ort::Exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
