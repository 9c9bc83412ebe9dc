// What a kernel sees of the planner while it turns a node into steps for concrete shapes, and what a step
// sees of a run.
#pragma once

#include <functional>
#include <string_view>

#include "backends/common/element_step.hpp"
#include "backends/common/lines.hpp"
#include "backends/common/place.hpp"
#include "device/driver.hpp"
#include "engine/pool/parallel.hpp"
#include "graph/graph.hpp"

namespace plait {

struct KeptCaches;

/// The memory and threads of one run. Off the CPU, a step has only `stream`, `on_device` and `caches`: it
/// runs on the device's launch lane, and queues its work without waiting for it.
struct Frame {
  std::byte* const* buffers;
  Parallel parallel;
  Stream* stream = nullptr;
  const DevicePointer* device_buffers = nullptr;
  const KeptCaches* caches = nullptr;

  /// Null for no address.
  DevicePointer on_device(Address address) const {
    if (!address) return {};
    const DevicePointer buffer = device_buffers[address.buffer];
    return {buffer.handle, buffer.offset + address.offset, buffer.is_passing};
  }

  /// Null for no address.
  template <class T = float>
  T* at(Address address) const {
    return address ? reinterpret_cast<T*>(buffers[address.buffer] + address.offset) : nullptr;
  }
};

/// On the CPU, it must not allocate.
using Step = std::function<void(const Frame&)>;

/// Makes the step that copies between two places of one shape and type, whatever their strides.
using Copier = std::function<Step(const Place& from, const Place& to)>;

/// How a kernel can take a tensor in some order.
enum class Spacing {
  dense,
  rows,  ///< with gaps between rows: see Place::row_stride
};

/// A buffer as a device's library dictates it, padding and all.
struct Layout {
  Strides strides;    ///< in elements; row-major but for gaps, if the host copies it
  int64_t start = 0;  ///< the bytes before the first element
  int64_t bytes = 0;  ///< all that the library may touch
  /// Whom to blame if the buffer is overrun, if not the present node. It must last as long as the kernel.
  const Node* owner = nullptr;
};

/// Off the CPU, every Place is in the device's memory. The planner uploads the inputs and constants that a
/// kernel asks for, and downloads the outputs; it needs the copier only for an output whose rows are not in
/// order.
class Lowering {
 public:
  virtual ~Lowering() = default;

  /// The inputs' facts, with concrete shapes; null for an omitted one.
  virtual std::span<const Fact* const> facts() const = 0;
  virtual size_t output_count() const = 0;
  virtual Shape output_shape(size_t index = 0) const = 0;
  bool has(size_t index) const { return index < facts().size() && facts()[index] != nullptr; }

  /// The threads that the plan's runs have. A step must give the same bits with any other number.
  virtual int64_t threads() const = 0;

  /// An input as it lies.
  virtual Place input(size_t index) = 0;
  /// An input as it lies if that suits, or else a copy, which later readers share.
  virtual Place input(size_t index, const Order& order, Spacing spacing) = 0;

  /// Off the CPU: an input of the partition, or a value with known elements, uploaded in that layout in each
  /// run.
  virtual Place input(size_t index, const Layout& layout) = 0;

  /// Room for an output.
  virtual Place output(size_t index, const Order& order, Spacing spacing) = 0;
  /// Declares an output to be a view of memory that holds its elements already.
  virtual void alias(size_t index, const Place& place) = 0;

  virtual Place constant(Tensor tensor) = 0;
  /// Dense room that lasts for this node's steps.
  virtual Place temporary(DataType type, const Shape& shape, const Order& order) = 0;
  /// Such room in a given layout. With `alias`, it is room for an output.
  virtual Place temporary(DataType type, const Shape& shape, const Layout& layout) = 0;
  /// Asks for this many bytes of each thread's own scratch memory.
  virtual void reserve_scratch(size_t bytes) = 0;

  /// `kernel` is a literal that names the step in profiles.
  virtual void emit(std::string_view kernel, double flops, Step step) = 0;
  /// On the CPU only. It may be run together with its neighbours, so reserve its scratch memory first.
  virtual void emit(std::string_view kernel, double flops, LineStep step) = 0;
  /// On the CPU only. It may be run together with its neighbours too.
  virtual void emit(std::string_view kernel, ElementStep step) = 0;
  virtual void copy(const Place& from, const Place& to) = 0;
};

inline bool suits(const Place& place, const Order& order, Spacing spacing) {
  return spacing == Spacing::dense ? place.is_dense(order) : place.row_stride(order).has_value();
}

/// A dense copy.
inline Place copied(Lowering& lowering, const Place& place, const Order& order) {
  const Place copy = lowering.temporary(place.type, place.shape, order);
  lowering.copy(place, copy);
  return copy;
}

/// The place itself if it suits, or else a copy.
inline Place arranged(Lowering& lowering, const Place& place, const Order& order, Spacing spacing) {
  return suits(place, order, spacing) ? place : copied(lowering, place, order);
}

/// A view under another shape, of the place itself or of a copy.
inline Place reshaped(Lowering& lowering, const Place& place, const Shape& shape) {
  const std::optional<Place> view = place.reshaped(shape);
  return view ? *view : copied(lowering, place, row_major(place.rank())).reshaped(shape).value();
}

inline Place dense_input(Lowering& lowering, size_t index) {
  return lowering.input(index, row_major(lowering.facts()[index]->rank()), Spacing::dense);
}
inline Place dense_output(Lowering& lowering, size_t index = 0) {
  return lowering.output(index, row_major(lowering.output_shape(index).size()), Spacing::dense);
}

/// A product's left factor, whose rows may come in any order, as after a transpose of batch and sequence; and
/// that order, which the result's rows then follow.
inline std::pair<Place, Order> input_as_rows(Lowering& lowering, size_t index) {
  const Place given = lowering.input(index);
  Order order = with_innermost(given.order(), given.rank() - 1);
  if (!given.row_stride(order)) order = row_major(given.rank());
  return {lowering.input(index, order, Spacing::rows), order};
}

}  // namespace plait
