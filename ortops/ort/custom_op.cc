#include "ort/custom_op.h"

#include <algorithm>
#include <climits>
#include <functional>
#include <optional>
#include <thread>

#include "backend/backend.h"
#include "ort/delegate.h"
#include "ort/node_info.h"
#include "ort/session_context.h"
#include "schema/node.h"
#include "schema/registry.h"

namespace ortops::ort {
namespace {

const CustomOp& ours(const OrtCustomOp* op) { return *static_cast<const CustomOp*>(op); }

int processors() {
  static const int count = greater(int(std::thread::hardware_concurrency()), 1);
  return count;
}

class NodeKernel {
 public:
  NodeKernel(const CustomOp& op, const OrtApi& api, const OrtKernelInfo* info)
      : api_(api),
        device_(op.device),
        node_(
            *op.schema, [&](const char* name) { return read_attribute(api, info, name); },
            count_outputs(api, info)) {
    if (device_ == Device::kCuda && node_.delegation() != nullptr) {
      delegate_.emplace(api, info, *node_.delegation(), op.feature_type);
    } else {
      backend(device_).check_device();
    }
  }

  OrtStatus* compute(OrtKernelContext* kernel_context) const {
    return status_of(api_, node_.schema().name, [&] {
      SessionContext context(api_, kernel_context, device_, pool_);
      Tensors inputs = context.inputs();
      if (delegate_) return delegate_->run(context, inputs, node_.infer(inputs)[0]);
      node_.forward(std::move(inputs), context);
    });
  }

 private:
  const OrtApi& api_;
  Device device_;
  Node node_;
  std::optional<Delegate> delegate_;
  mutable PoolSize pool_{processors()};
};

Characteristic characteristic(const Port& port) {
  if (port.arity == Arity::kVariadic) return Characteristic::kVariadic;
  return port.arity == Arity::kOptional ? Characteristic::kOptional : Characteristic::kRequired;
}

// In float64, the runtime's kernel would turn a NaN offset into an index outside the map.
bool can_delegate(const CustomOp& op) {
  return op.feature_type != DType::kFloat64 &&
         std::all_of(op.input_types.begin(), op.input_types.end(),
                     [&](DType dtype) { return dtype == op.feature_type; });
}

OrtCustomOp callbacks() {
  using Op = const OrtCustomOp*;
  OrtCustomOp table{};
  table.version = kApiVersion;
  table.GetName = [](Op op) { return ours(op).schema->name; };
  table.GetExecutionProviderType = [](Op op) -> const char* {
    return ours(op).device == Device::kCuda ? "CUDAExecutionProvider" : "CPUExecutionProvider";
  };
  table.GetInputTypeCount = [](Op op) { return ours(op).schema->inputs.size(); };
  table.GetInputType = [](Op op, size_t index) { return ours(op).input_types[index]; };
  table.GetInputCharacteristic = [](Op op, size_t index) {
    return characteristic(ours(op).schema->inputs[index]);
  };
  table.GetInputMemoryType = [](Op op, size_t index) {
    return ours(op).schema->inputs[index].on_cpu ? MemType::kCpuInput : MemType::kDefault;
  };
  table.GetOutputTypeCount = [](Op op) { return ours(op).schema->outputs.size(); };
  table.GetOutputType = [](Op op, size_t index) {
    return allowed_dtypes(ours(op).schema->outputs[index], ours(op).feature_type).front();
  };
  table.GetOutputCharacteristic = [](Op op, size_t index) {
    return characteristic(ours(op).schema->outputs[index]);
  };
  table.GetVariadicInputMinArity = table.GetVariadicOutputMinArity = [](Op) { return 1; };
  table.GetVariadicInputHomogeneity = table.GetVariadicOutputHomogeneity = [](Op) { return 1; };
  table.GetStartVersion = [](Op) { return kOpsetVersion; };
  table.GetEndVersion = [](Op) { return INT_MAX; };
  table.CreateKernelV2 = [](Op op, const OrtApi* api, const OrtKernelInfo* info, void** kernel) {
    return status_of(*api, ours(op).schema->name,
                     [&] { *kernel = new NodeKernel(ours(op), *api, info); });
  };
  table.KernelComputeV2 = [](void* kernel, OrtKernelContext* context) {
    return static_cast<const NodeKernel*>(kernel)->compute(context);
  };
  table.KernelDestroy = [](void* kernel) { delete static_cast<NodeKernel*>(kernel); };
  return table;
}

}  // namespace

std::vector<CustomOp> custom_ops(const Schema& schema, Device device) {
  std::vector<CustomOp> ops;
  ops.reserve(schema.feature_types.size());
  for (const DType feature : schema.feature_types) {
    ops.push_back({callbacks(), &schema, device, feature, {}});
  }
  for (const Port& port : schema.inputs) {
    std::vector<CustomOp> extended;
    for (const CustomOp& op : ops) {
      for (const DType dtype : allowed_dtypes(port, op.feature_type)) {
        extended.push_back(op);
        extended.back().input_types.push_back(dtype);
      }
    }
    ops = std::move(extended);
  }
  // The runtime places a node on the CPU if the provider has no kernel for its types.
  if (device == Device::kCuda && schema.kernel == Kernel::kDelegatedOnCuda) {
    ops.erase(std::remove_if(ops.begin(), ops.end(), std::not_fn(can_delegate)), ops.end());
  }
  return ops;
}

}  // namespace ortops::ort
