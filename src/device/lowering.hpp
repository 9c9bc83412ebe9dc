// What a kernel sees of the planner while it turns a node into steps for concrete shapes, and what a step
// sees of a run.
#pragma once

#include <functional>
#include <string_view>

#include "device/place.hpp"
#include "engine/workforce.hpp"
#include "graph/graph.hpp"

namespace plait {

/// The memory and threads of one run.
struct Frame {
  std::byte* const* buffers;
  Workforce workforce;

  /// Null for no address.
  template <class T = float>
  T* at(Address address) const {
    return address ? reinterpret_cast<T*>(buffers[address.buffer] + address.offset) : nullptr;
  }
};

/// It must not allocate.
using Step = std::function<void(const Frame&)>;

/// Makes the step that copies between two places of one shape and type, whatever their strides.
using Copier = std::function<Step(const Place& from, const Place& to)>;

/// How a kernel can take a tensor in some order.
enum class Spacing {
  dense,
  rows,  ///< with gaps between rows: see Place::row_stride
};

class Lowering {
 public:
  virtual ~Lowering() = default;

  /// The inputs' facts, with concrete shapes; null for an omitted one.
  virtual std::span<const Fact* const> facts() const = 0;
  virtual size_t output_count() const = 0;
  virtual Shape output_shape(size_t index = 0) const = 0;
  bool has(size_t index) const { return index < facts().size() && facts()[index] != nullptr; }

  /// An input as it lies.
  virtual Place input(size_t index) = 0;
  /// The same if it suits, or else a copy, which later readers share.
  virtual Place input(size_t index, const Order& order, Spacing spacing) = 0;

  /// Room for an output.
  virtual Place output(size_t index, const Order& order, Spacing spacing) = 0;
  /// Declares an output to be a view of memory that holds its elements already.
  virtual void alias(size_t index, const Place& place) = 0;

  virtual Place constant(Tensor tensor) = 0;
  /// Dense room that lasts for this node's steps.
  virtual Place temporary(DataType type, const Shape& shape, const Order& order) = 0;
  /// Asks for this many bytes of each thread's own scratch memory.
  virtual void reserve_scratch(size_t bytes) = 0;

  /// `kernel` is a literal that names the step in profiles.
  virtual void emit(std::string_view kernel, double flops, Step step) = 0;
  virtual void copy(const Place& from, const Place& to) = 0;
};

}  // namespace plait
