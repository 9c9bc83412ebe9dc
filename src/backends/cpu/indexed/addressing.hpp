// Where a tensor of indices points, for the gathers and scatters that share each way of addressing.
#pragma once

#include "backends/cpu/context.hpp"
#include "kernels/loops.hpp"

namespace plait::cpu {

/// Numbers the slices that the indices address, in row-major order, and finds each one in the dense data.
class Addressing {
 public:
  /// Offsets are found this many at a time, on the stack.
  static constexpr int64_t block = 512;

  /// As Gather, as GatherElements and ScatterElements, and as GatherND and ScatterND.
  static Addressing of_axis(const Shape& data, const Place& indices, int64_t axis);
  static Addressing of_elements(const Shape& data, const Place& indices, int64_t axis);
  static Addressing of_slices(const Shape& data, const Place& indices, size_t batch_axes);

  int64_t count() const { return rows_.count() * columns_.count; }
  /// The elements of one slice.
  int64_t length() const { return length_; }
  /// Slices are in different places unless they lie in the same run of this many.
  int64_t run() const { return run_; }

  /// The offsets, in elements, of at most a block of slices. Throws Invalid for an index that is out of
  /// range.
  void find(const Frame& frame, int64_t first, int64_t count, int64_t* offsets) const;

 private:
  /// Over the data and the indices.
  using Nest = kernels::LoopNest<2>;

  explicit Addressing(const Place& indices)
      : indices_(indices.address), are_wide_(indices.type == DataType::int64) {}
  template <class Index>
  void find_in_row(const Index* indices, int64_t start, int64_t count, int64_t* offsets) const;

  Address indices_;
  bool are_wide_;
  Nest rows_;
  Nest::Loop columns_;
  Shape sizes_;  // of the axes that one slice's indices choose along
  Strides strides_;
  int64_t length_ = 1, run_ = 1;
};

}  // namespace plait::cpu
