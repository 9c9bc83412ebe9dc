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
  std::span<const TensorView> outputs;  ///< an omitted one tests false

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

/// What a change in the last place of a floating-point input can do to the results. It decides where a 16-bit
/// model may skip a rounding (passes/widen_halves.hpp).
enum class Continuity {
  continuous,      ///< it changes them a little, as in a product
  moves_elements,  ///< the results are copies of elements, as in a transpose
  sensitive,       ///< it may change them a lot, as in a comparison, or near the edge of Acos's domain
};

/// How a node reads one input, for the indices along one axis of its output.
struct AxisUse {
  enum class Kind {
    unknown,  ///< indices may affect each other, or the operator has not said
    shared,   ///< every index reads the whole input, in the same way
    aligned,  ///< each index reads only the same index along `axis` of the input
  };

  static AxisUse shared() { return {Kind::shared}; }
  static AxisUse aligned(size_t input_axis) { return {Kind::aligned, input_axis}; }

  Kind kind = Kind::unknown;
  size_t axis = 0;
};

/// The question that an AxisUse answers, and the two usual answers. Every fact has a rank.
struct AxisQuestion {
  const Fact& input() const { return *inputs[index]; }
  /// For an input that broadcasts to the output.
  AxisUse broadcasts() const {
    const size_t missing = output.rank() - input().rank();
    return axis < missing || input().shape[axis - missing].is(1) ? AxisUse::shared()
                                                                 : AxisUse::aligned(axis - missing);
  }
  /// For such an input of an operator that mixes the axes from `first_mixed` on.
  AxisUse broadcasts_before(int64_t first_mixed) const {
    return axis < resolve_axis(first_mixed, output.rank()) ? broadcasts() : AxisUse();
  }
  /// For an operator whose other inputs are parameters.
  AxisUse first_input_along(size_t input_axis) const {
    return index == 0 ? AxisUse::aligned(input_axis) : AxisUse::shared();
  }

  std::span<const Fact* const> inputs;
  const Fact& output;
  size_t axis;   ///< of the output
  size_t index;  ///< of the input, which is not omitted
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

  virtual Continuity continuity() const = 0;

  /// Asked only of a node with one output. If no input's answer is `unknown`, the operator promises that a
  /// range of each aligned input, with the shared inputs as they are, gives that range of the output. A batch
  /// can then run in slices, and a token can be picked before the node instead of after it.
  virtual AxisUse axis_use(const AxisQuestion& /*question*/) const { return {}; }

  /// False if the same inputs may give other results, or if running it has effects.
  virtual bool is_pure() const { return true; }
  /// False if `compute` must not be called, because only a backend or the interpreter can run it.
  virtual bool has_reference_kernel() const { return true; }
  /// True if it may be computed ahead of a run, once its inputs are known.
  bool is_foldable() const { return is_pure() && has_reference_kernel(); }

  /// True for a DynamicOp (ops/support/dynamic.hpp), whose outputs no plan can size. It runs on the host,
  /// between segments, and no backend is asked about it.
  virtual bool is_dynamic() const { return false; }

  /// This operator as a T, or null.
  template <class T>
  const T* as() const {
    return typeid(*this) == typeid(T) ? static_cast<const T*>(this) : nullptr;
  }
};

using OpPtr = std::shared_ptr<const Op>;

/// Declares the members that most operators define in their source file.
#define PLAIT_OP_RULES                                     \
  std::string_view name() const override;                  \
  void infer_types(const Inference& node) const override;  \
  void infer_shapes(const Inference& node) const override; \
  void compute(const Arguments& node) const override

}  // namespace plait
