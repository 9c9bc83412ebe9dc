// An operator: typed attributes, a type rule, a shape rule and a reference kernel. It is immutable and knows
// nothing of opset versions or devices. All three throw Invalid; their caller adds the node's name.
#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <typeinfo>

#include "graph/fact.hpp"

namespace plait {

/// The facts around one node, for its rules.
struct Inference {
  std::span<const Fact* const> inputs;  ///< null for an omitted one
  std::span<Fact> outputs;              ///< omitted ones too, so a rule may fill them all

  bool has(size_t index) const { return index < inputs.size() && inputs[index] != nullptr; }
  const Fact& input(size_t index) const { return *inputs[index]; }
  Fact& output(size_t index = 0) const { return outputs[index]; }
};

/// The tensors around one node, for its reference kernel: dense, aligned and not overlapping.
struct Arguments {
  std::span<const TensorView> inputs;   ///< an omitted one tests false
  std::span<const TensorView> outputs;  ///< likewise

  bool has(size_t index) const { return index < inputs.size() && inputs[index]; }
  bool wants(size_t index) const { return index < outputs.size() && outputs[index]; }
  const TensorView& input(size_t index) const { return inputs[index]; }
  const TensorView& output(size_t index = 0) const { return outputs[index]; }
};

/// How the result depends on an input.
enum class InputUse {
  elements,       ///< the kernel reads its elements
  decides_shape,  ///< so does the shape rule, as with Reshape's second input
  shape_only,     ///< nothing reads its elements, as with Shape
};

class Op {
 public:
  virtual ~Op() = default;

  /// ONNX's name for it, where it has one.
  virtual std::string_view name() const = 0;

  /// Checks the inputs' types and sets the outputs'. Called once, at load. Throws UnsupportedError for types
  /// that ONNX allows and the kernel does not handle.
  virtual void infer_types(const Inference& node) const = 0;

  /// Checks the inputs' shapes and sets the outputs', and their tracked values where it can. Every input has
  /// a known rank. At load, sizes and values may be symbolic or unknown, and the rule says what it can, down
  /// to leaving an output unranked. When specialising, every size is a constant, and so is each
  /// `decides_shape` input; then the rule must give constants, and refuse whatever the kernel could not
  /// safely run.
  virtual void infer_shapes(const Inference& node) const = 0;

  /// The plain, obviously right kernel: the oracle for every tuned one. It does not allocate, and is not
  /// called when all its outputs are empty.
  virtual void compute(const Arguments& node) const = 0;

  virtual InputUse input_use(size_t /*index*/) const { return InputUse::elements; }

  /// False if it must never be computed ahead of a run: its result may vary, or only a backend can compute
  /// it.
  virtual bool is_pure() const { return true; }

  /// True for a DynamicOp (ops/support/dynamic.hpp), whose outputs no plan can size. It runs on the host,
  /// between segments, and no backend is asked about it.
  virtual bool is_dynamic() const { return false; }

  /// For a backend's own operator: true if, among inputs and outputs of one rank and one first size, each
  /// index along that axis affects only itself.
  virtual bool is_per_sample() const { return false; }

  /// This operator as a T, or null.
  template <class T>
  const T* as() const {
    return typeid(*this) == typeid(T) ? static_cast<const T*>(this) : nullptr;
  }
};

using OpPtr = std::shared_ptr<const Op>;

/// Declares the four members that every operator defines.
#define PLAIT_OP_RULES                                     \
  std::string_view name() const override;                  \
  void infer_types(const Inference& node) const override;  \
  void infer_shapes(const Inference& node) const override; \
  void compute(const Arguments& node) const override

}  // namespace plait
