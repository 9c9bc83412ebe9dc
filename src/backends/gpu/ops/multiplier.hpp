// Multiplies stacks of matrices that a run computes.
#pragma once

#include <utility>

#include "backends/gpu/ops/product.hpp"

namespace plait::gpu {

class Multiplier {
 public:
  explicit Multiplier(const Context& context)
      : product_(context, Source::product), pack_(context, Source::pack) {}

  /// The factors broadcast to the target: its rows and columns too, as attention's may against its mask.
  void emit(Lowering& lowering, Place left, Place right, const Target& target) const {
    const size_t rank = target.out.rank();
    const int64_t rows = target.out.shape[rank - 2], depth = right.shape[right.rank() - 2];
    if (left.shape.back() > 1 && left.strides.back() != 1) {
      const Place copy = lowering.temporary(left.type, left.shape, row_major(left.rank()));
      lowering.copy(std::exchange(left, copy), copy);
    }
    Shape widened = right.shape;
    widened.back() = target.out.shape.back();
    const Place panels = pack(lowering, pack_, right.broadcast_to(widened), product_.variant().panel());
    const size_t row_axis = left.rank() - 2;
    emit_product(lowering, product_, "matmul",
                 {.left = left,
                  .right = panels,
                  .rows = plain_rows(rows, depth, left.shape[row_axis] == 1 ? 0 : left.strides[row_axis]),
                  .is_plain = true,
                  .left_batch = batch_of(left),
                  .right_batch = batch_of(panels),
                  .target = target});
  }

 private:
  Routine product_, pack_;
};

}  // namespace plait::gpu
