// Visiting a shape in row-major order while following each operand's strides, and the copies built on that.
#pragma once

#include "base/function_ref.hpp"
#include "ops/support/elements.hpp"

namespace plait {

class Walk {
 public:
  /// Attention has the most: q, k, v and a mask.
  static constexpr size_t max_operands = 4;
  using Offsets = std::array<int64_t, max_operands>;

  /// Consecutive elements of the shape, and where they lie in each operand.
  struct Run {
    Line dense;
    std::array<Line, max_operands> operands;
  };

  Walk(const Shape& shape, std::initializer_list<Strides> operands);

  /// No run is longer than `limit`.
  void for_each_run(FunctionRef<void(const Run&)> visit, int64_t limit = block_size) const;

  /// Calls `visit(dense offset, offsets in the operands)`.
  template <class F>
  void for_each_element(const F& visit) const {
    for_each_run([&](const Run& run) {
      Offsets offsets;
      for (int64_t i = 0; i < run.dense.count; ++i) {
        for (size_t operand = 0; operand < max_operands; ++operand)
          offsets[operand] = run.operands[operand].at(i);
        visit(run.dense.at(i), offsets);
      }
    });
  }

 private:
  // Axes that every operand steps through evenly are merged, so that runs are long.
  Shape shape_;
  std::array<Strides, max_operands> strides_;
};

/// The strides that read a dense tensor of this shape as if it had the shape `target`.
inline Strides stretched(const Shape& shape, const Shape& target) {
  return broadcast_strides(shape, dense_strides(shape), target);
}

/// Steps to the next index in row-major order. After the last it returns false, with the index back at 0.
bool advance(Shape& index, const Shape& shape);

/// A dense tensor seen as [outer, length, inner] around one axis.
struct AroundAxis {
  AroundAxis(const Shape& shape, int64_t axis);

  int64_t line_count() const { return outer * inner; }
  /// The lines that run along the axis, numbered in row-major order.
  Line line(int64_t number) const {
    return {number / inner * length * inner + number % inner, inner, length};
  }

  int64_t outer, length, inner;
};

/// Copies a line of elements to another of the same length and type.
void copy_line(const TensorView& from, Line source, const TensorView& to, Line target);

/// Fills `to` in order with the elements of `from` that strides over `shape` reach from `offset`.
void copy_strided(const TensorView& from, int64_t offset, const Shape& shape, const Strides& strides,
                  const TensorView& to);

/// Fills `to` with `from`, seen as having the shape `shape`, with its axes in a new order.
void copy_transposed(const TensorView& from, const Shape& shape, const Axes& order, const TensorView& to);

void fill_zero(const TensorView& tensor, int64_t offset, int64_t count);

}  // namespace plait
