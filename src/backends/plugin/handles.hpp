// What stands behind the handles that a plug-in is lent, for one call of `claim` or `compile`.
#pragma once

#include <plait/plugin.h>

#include <deque>
#include <mutex>
#include <unordered_map>

#include "backends/common/lowering.hpp"
#include "ops/support/attributes.hpp"

struct plait_plugin_tensor {
  plait::DataType type = plait::DataType::undefined;
  int32_t rank = -1;
  plait::Shape shape;
  /// Null unless they are known. Weights are aligned only if the plug-in asks for them, as that is a copy.
  mutable plait::Tensor elements;
  mutable std::once_flag aligning;

  // The rest is for `compile`.
  const plait::Value* value = nullptr;  ///< null for an attribute, and for scratch memory
  int32_t role = PLAIT_PLUGIN_CONSTANT;
  size_t buffer = SIZE_MAX;
  plait::Layout layout;
  bool dropped = false;
};

struct plait_plugin_node {
  const plait::Node* node;
  std::string op;
  plait::Attributes attributes;
  std::vector<const plait_plugin_tensor*> inputs, outputs;
  std::vector<const plait_plugin_tensor*>
      attribute_tensors;  ///< one for each attribute; null for other types
};

/// It also holds the chain of a `claim`.
struct plait_plugin_partition {
  /// `facts` are by Value::id; if there are none, each value's own is used. An `attributes` is from
  /// `onnx_attributes`.
  const plait_plugin_node& add(const plait::Node& node, plait::Attributes attributes,
                               std::span<const plait::Fact> facts = {});

  std::deque<plait_plugin_node> nodes;
  std::deque<plait_plugin_tensor> buffers;  ///< the nodes' tensors, then scratch memory

 private:
  std::unordered_map<const plait::Value*, const plait_plugin_tensor*> by_value_;
  std::deque<plait_plugin_tensor> attribute_tensors_;
};
