// A compiled partition: the library's functions in order, and their tensors. Configuring a function widens
// the padding of its tensors, so plait is told their layouts only when all are configured.
#pragma once

#include <arm_compute/runtime/IFunction.h>
#include <arm_compute/runtime/Tensor.h>

#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "node.hpp"

namespace acl {

using arm_compute::DataLayout;
using arm_compute::QuantizationInfo;
using arm_compute::Tensor;

/// The library's kernels take up to this many axes.
inline constexpr int32_t max_rank = 4;

/// Declines with the library's own words. Debian's build checks nothing unless it is asked.
void check(const arm_compute::Status& status);

class Network {
 public:
  /// The layers that follow belong to this node, for the guard's messages.
  void begin(Node node) { node_ = node; }

  /// A value as the library's tensor, rearranged if need be. NCHW is ONNX's order, at any rank; NHWC is for
  /// images. The library keeps a scale and a zero point with each tensor, where ONNX keeps them with each
  /// node.
  Tensor* read(Value value, DataLayout layout, const std::optional<QuantizationInfo>& quantization = {});
  /// NHWC if the value lies that way already.
  DataLayout layout_of(Value value) const;
  /// Room for a node's result. Call `written` once its layers have been added.
  Tensor* write(Value value, DataLayout layout, const QuantizationInfo& quantization = {});
  void written(Value value);

  /// A copy of an NHWC image inside zeros, which no other layer reads. `pads` are in ONNX's order.
  Tensor* pad(Tensor* image, const Sizes& pads);
  /// In the library's own memory. Its axes, outermost first, have these sizes and these strides in `value`.
  Tensor* constant(Value value, const Sizes& shape, const Sizes& strides,
                   DataLayout layout = DataLayout::NCHW, const QuantizationInfo& quantization = {});

  /// Appends a function, for the caller to configure.
  template <class Function>
  Function& add() {
    return static_cast<Function&>(*layers_.emplace_back(std::make_unique<Function>()));
  }

  /// Packs the weights, and asks plait for the buffers.
  void complete(plait_plugin_partition* partition);
  void run(const plait_plugin_pointer* buffers);

 private:
  /// A tensor in a buffer of plait's: the value's own, or else scratch memory.
  struct Binding {
    Tensor* tensor;
    Value value;
    Node node;
    size_t buffer = 0;
  };
  struct Constant {
    Tensor* tensor;
    const void* data;
    Sizes strides;  ///< innermost first
  };

  Tensor* make(int32_t type, const Sizes& shape, DataLayout layout, const QuantizationInfo& quantization);
  Tensor* bind(Value value, DataLayout layout, const QuantizationInfo& quantization, bool is_own);
  Tensor* scratch_like(const Tensor& model, const arm_compute::TensorShape& shape);
  Tensor* copy(Tensor* source);
  void permute(Tensor* from, Tensor* to);
  void state_layout(plait_plugin_partition* partition, Binding& binding) const;

  std::deque<Tensor> tensors_;
  std::vector<std::unique_ptr<arm_compute::IFunction>> layers_;
  std::vector<Binding> bindings_;
  /// Guards the tensors' addresses and the functions' own scratch memory.
  std::mutex mutex_;

  // Only while it is built.
  Node node_;
  std::vector<Constant> constants_;
  std::map<const plait_plugin_tensor*, std::vector<Tensor*>> forms_;  // of each value, the original first
};

}  // namespace acl
