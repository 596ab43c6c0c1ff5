// Runs the test suite's cases in a process without Python: under sanitizers, the CUDA shim or an
// emulator. tests/support/driver.py is the other end.
//
// Usage: driver DEVICE CALLERS. Each request is run by that many threads at once, on one node.
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>

#include "request.h"

namespace {

void read_into(void* memory, size_t bytes) {
  if (bytes > 0 && std::fread(memory, 1, bytes, stdin) != bytes) std::exit(0);
}

int64_t read_number() {
  int64_t number = 0;
  read_into(&number, sizeof number);
  return number;
}

template <class T>
std::vector<T> read_array() {
  std::vector<T> items(size_t(read_number()) / sizeof(T));
  read_into(items.data(), items.size() * sizeof(T));
  return items;
}

OwnedTensor read_tensor() {
  return {int32_t(read_number()), int32_t(read_number()), read_array<int64_t>(),
          read_array<char>()};
}

void read_tuning() {
  ortops_tune(nullptr, 0);
  for (int64_t left = read_number(); left > 0; --left) {
    const std::vector<char> name = read_array<char>();
    double value = 0;
    read_into(&value, sizeof value);
    if (ortops_tune(name.data(), value) != ORTOPS_OK) std::abort();
  }
}

Request read_request() {
  Request request;
  request.name = read_array<char>();
  request.attributes.resize(size_t(read_number()));
  for (OwnedAttribute& item : request.attributes) {
    item = {read_array<char>(), int32_t(read_number()), int32_t(read_number()), read_array<char>()};
  }
  request.output_count = int32_t(read_number());
  request.threads = int32_t(read_number());
  request.inputs.resize(size_t(read_number()));
  for (OwnedTensor& input : request.inputs) input = read_tensor();
  request.wanted = uint64_t(read_number());
  if (request.wanted != 0) request.output_gradient = read_tensor();
  return request;
}

void write_number(int64_t number) { std::fwrite(&number, sizeof number, 1, stdout); }

template <class Array>
void write_array(const Array& items) {
  write_number(int64_t(items.size() * sizeof items[0]));
  if (!items.empty()) std::fwrite(items.data(), sizeof items[0], items.size(), stdout);
}

struct Reply {
  std::string error;
  std::vector<OwnedTensor> outputs;
};

Reply answer(Request& request, int32_t device, size_t callers) {
  OrtopsNode* node = nullptr;
  if (request.create(&node) != ORTOPS_OK) return {ortops_last_error(), {}};
  std::vector<Reply> replies(callers);
  const auto call = [&](Reply& reply) {
    if (request.run(node, device, size_t{1} << 30, reply.outputs) != ORTOPS_OK)
      reply = {ortops_last_error(), {}};
  };
  std::vector<std::thread> others;
  for (size_t caller = 1; caller < callers; ++caller)
    others.emplace_back(call, std::ref(replies[caller]));
  call(replies[0]);
  for (std::thread& thread : others) thread.join();
  ortops_destroy(node);
  for (const Reply& reply : replies) {
    for (size_t index = 0; index < reply.outputs.size(); ++index) {
      if (reply.outputs[index].bytes != replies[0].outputs.at(index).bytes)
        return {"callers disagree", {}};
    }
  }
  return replies[0];
}

}  // namespace

int main(int /*count*/, char** arguments) {
  for (;;) {
    read_tuning();
    Request request = read_request();
    const Reply reply = answer(request, std::stoi(arguments[1]), std::stoul(arguments[2]));
    write_array(reply.error);
    write_number(int64_t(reply.outputs.size()));
    for (const OwnedTensor& output : reply.outputs) {
      write_number(output.dtype);
      write_number(output.channels_last);
      write_array(output.shape);
      write_array(output.bytes);
    }
    write_number(ortops_strategies_taken());
    std::fflush(stdout);
  }
}
