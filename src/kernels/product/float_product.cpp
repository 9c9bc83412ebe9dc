#include "kernels/product/float_product.hpp"

#include <utility>

#include "base/checkpoint.hpp"
#include "base/rounding.hpp"

namespace plait::kernels {
namespace {

class FloatJob final : public PanelJob {
 public:
  FloatJob(const SimdTarget& simd, const BlockedProduct& blocks, const Operands& operands, int64_t rows,
           int64_t first, int64_t last)
      : simd_(simd),
        blocks_(blocks),
        operands_(operands),
        total_depth_(blocks.size().taps * blocks.size().depth),
        first_(first),
        last_(last) {
    product_.extent.rows = rows;
  }

  void multiply(const PanelCall& call) override {
    if (call.column == first_) start_chunk(call);
    const Epilogue& epilogue = operands_.epilogue;
    product_.extent.columns = call.columns;
    product_.panel = panel_at(call.column, call.done);
    product_.out = operands_.out.at(0, call.column);
    product_.bias = epilogue.bias != nullptr && call.done == 0 ? epilogue.bias + call.column : nullptr;
    if (blocks_.sums_apart() && call.done > 0) {
      product_.residual = product_.out;
    } else if (blocks_.sums_apart() || call.is_last) {
      product_.residual = epilogue.residual.at(0, call.column);
    }
    if (call.is_thin)
      return simd_.float_product.multiply_thin(product_,
                                               {simd_.panel_width, simd_.panel_width * total_depth_});
    choose_prefetch(call);
    simd_.float_product.multiply(product_, {});
  }

  void finish(int64_t column, int64_t columns) override {
    const Activation& activation = operands_.epilogue.activation;
    const Rows out = operands_.out.at(0, column);
    if (activation.needs_pass()) simd_.activate(activation, {product_.extent.rows, columns}, out, out);
  }

 private:
  void start_chunk(const PanelCall& call) {
    product_.taps = call.taps;
    product_.depth = call.depth;
    product_.left = operands_.left.from_depth(call.offset);
    product_.left.pointers += call.tap * product_.left.pointer_stride;
    product_.accumulate = call.done > 0 && !blocks_.sums_apart();
    if (call.is_last) product_.activation = operands_.epilogue.activation;
  }

  /// The panel that starts at this column, from this term of its sums on.
  const float* panel_at(int64_t column, int64_t done) const {
    const int64_t columns = blocks_.size().columns - column;
    const int64_t width = columns >= simd_.panel_width ? simd_.panel_width : round_up(columns, simd_.lanes);
    return operands_.panels + column * total_depth_ + done * width;
  }

  /// A real run finds its weights cold, so each call fetches the panel of the next. Where the weights stay in
  /// the cache, it fetches its share of what the next rows will read instead.
  void choose_prefetch(const PanelCall& call) {
    const int64_t chunk = call.taps * call.depth;
    int64_t floats = chunk * simd_.panel_width;
    if (blocks_.weights_fit() && !operands_.ahead.empty()) {
      floats = std::ssize(operands_.ahead) * call.columns / (last_ - first_) * chunk / total_depth_;
      product_.prefetch = operands_.ahead.data() + std::exchange(fetched_, fetched_ + floats);
    } else {
      product_.prefetch = panel_after(call);
    }
    product_.prefetch_bytes = floats * static_cast<int64_t>(sizeof(float));
  }

  /// After a block's last panel comes the first of the next block, which this thread will likely take. After
  /// the last block come the next layer's weights, which are packed right behind.
  const float* panel_after(const PanelCall& call) const {
    const int64_t next = call.column + simd_.panel_width, columns = blocks_.size().columns;
    if (next < last_) return panel_at(next, call.done);
    if (!call.is_last) return panel_at(first_, call.done + call.taps * call.depth);
    if (next < columns) return panel_at(next, 0);
    return panel_at(operands_.is_bottom ? round_up(columns, simd_.lanes) : 0, 0);
  }

  const SimdTarget& simd_;
  const BlockedProduct& blocks_;
  const Operands& operands_;
  int64_t total_depth_, first_, last_;
  int64_t fetched_ = 0;  // of Operands::ahead
  PanelProduct product_;
};

}  // namespace

void multiply_unpacked(const SimdTarget& simd, PanelProduct product, RightSteps steps) {
  const int64_t depth = product.depth;
  const int64_t chunk = depth > longest_running_sum ? summation_chunk(depth) : depth;
  for (int64_t done = 0; done < depth; done += chunk) {
    checkpoint(chunk * product.extent.columns);
    product.depth = std::min(chunk, depth - done);
    simd.float_product.multiply_thin(product, steps);
    product.left = product.left.from_depth(chunk);
    product.panel += product.depth * steps.depth;
    product.residual = product.out;
  }
}

void FloatProduct::run(const Parallel& parallel, FunctionRef<Operands(int64_t, int64_t)> source) const {
  blocks_.for_blocks(parallel, [&](const ProductBlock& block, std::byte*) {
    for (int64_t group = block.first_group; group < block.last_group; ++group) {
      Operands operands = source(group, block.row);
      operands.is_bottom = block.row + block.rows == size().rows;
      multiply(operands, block.rows, block.first_column, block.last_column);
    }
  });
}

void FloatProduct::multiply(const Operands& operands, int64_t rows, int64_t first, int64_t last) const {
  FloatJob job(*simd_, blocks_, operands, rows, first, last);
  blocks_.multiply(job, rows, first, last);
}

}  // namespace plait::kernels
