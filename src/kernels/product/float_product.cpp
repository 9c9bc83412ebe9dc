#include "kernels/product/float_product.hpp"

#include <utility>

#include "base/checkpoint.hpp"
#include "base/rounding.hpp"

namespace plait::kernels {
namespace {

class FloatJob final : public PanelJob {
 public:
  FloatJob(const Panels& panels, const BlockedProduct& blocks, const Operands& operands, int64_t rows,
           int64_t first, int64_t last, float* widened)
      : simd_(panels.simd),
        panels_(panels),
        blocks_(blocks),
        operands_(operands),
        first_(first),
        last_(last),
        widened_(widened) {
    product_.extent.rows = rows;
  }

  void multiply(const PanelCall& call) override {
    if (call.column == first_) start_chunk(call);
    const Epilogue& epilogue = operands_.epilogue;
    product_.extent.columns = call.columns;
    product_.out = operands_.out.at(0, call.column);
    product_.bias = epilogue.bias != nullptr && call.done == 0 ? epilogue.bias + call.column : nullptr;
    if (blocks_.sums_apart() && call.done > 0) {
      product_.residual = product_.out;
    } else if (blocks_.sums_apart() || call.is_last) {
      product_.residual = epilogue.residual.at(0, call.column);
    }
    if (call.is_thin && panels_.form.storage == Storage::blocks) {
      product_.panel =
          static_cast<const std::byte*>(panels_.data) + panels_.form.blocks.panel_bytes(call.column);
      return simd_.multiply_thin_blocks(product_, panels_.form.blocks, call.done);
    }
    if (call.is_thin) {
      product_.panel = panels_.at(call.column, call.done);
      return simd_.float_product.multiply_thin(
          product_, {simd_.panel_width, simd_.panel_width * panels_.depth, panels_.form.storage});
    }
    product_.panel = panels_.floats(call.column, call.done, call.taps * call.depth, widened_);
    if (panels_.form.is_in_panels()) choose_prefetch(call);
    simd_.float_product.multiply(product_, {});
  }

  int64_t thin_panels(int64_t rows) const override {
    if (rows > (panels_.form.storage == Storage::floats ? thin_rows : narrow_thin_rows)) return 0;
    if (panels_.form.storage != Storage::blocks) return panels_.form.is_in_panels() ? 1 : 0;
    return panels_.depth % 16 == 0 ? 4 * simd_.lanes / simd_.panel_width : 0;
  }

  void finish(int64_t column, int64_t columns) override {
    operands_.finish_activation(simd_, {product_.extent.rows, columns}, column);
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

  /// A real run finds its weights cold, so each call fetches the panel of the next. Where the weights stay in
  /// the cache, it fetches its share of what the next rows will read instead.
  void choose_prefetch(const PanelCall& call) {
    const int64_t chunk = call.taps * call.depth;
    if (blocks_.weights_fit() && !operands_.ahead.empty()) {
      const int64_t floats =
          std::ssize(operands_.ahead) * call.columns / (last_ - first_) * chunk / panels_.depth;
      product_.prefetch = operands_.ahead.data() + std::exchange(fetched_, fetched_ + floats);
      product_.prefetch_bytes = floats * static_cast<int64_t>(sizeof(float));
    } else {
      product_.prefetch = panel_after(call);
      product_.prefetch_bytes = chunk * simd_.panel_width * panels_.element_bytes();
    }
  }

  /// After a block's last panel comes the first of the next block, which this thread will likely take. After
  /// the last block come the next layer's weights, which are packed right behind.
  const void* panel_after(const PanelCall& call) const {
    const int64_t next = call.column + simd_.panel_width, columns = blocks_.size().columns;
    if (next < last_) return panels_.at(next, call.done);
    if (!call.is_last) return panels_.at(first_, call.done + call.taps * call.depth);
    if (next < columns) return panels_.at(next, 0);
    return panels_.at(operands_.is_bottom ? round_up(columns, simd_.lanes) : 0, 0);
  }

  const SimdTarget& simd_;
  const Panels& panels_;
  const BlockedProduct& blocks_;
  const Operands& operands_;
  int64_t first_, last_;
  float* widened_;       // room for a chunk of a panel that is not stored as floats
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
    product.panel = static_cast<const float*>(product.panel) + product.depth * steps.depth;
    product.residual = product.out;
  }
}

FloatProduct::FloatProduct(const Machine& machine, const ProductSize& size, PanelForm form)
    : simd_(machine.simd), form_(form), vector_blocks_(machine, simd_->float_product, size) {
  if (form.storage == Storage::pieces || prefers_pieces(machine, size, form))
    split_.emplace(machine, size, form);
}

size_t FloatProduct::scratch_bytes() const {
  const size_t widened =
      form_.storage != Storage::floats ? vector_blocks_.chunk() * simd_->panel_width * sizeof(float) : 0;
  return std::max(widened, split_ ? split_->scratch_bytes() : 0);
}

FloatProduct FloatProduct::with_rows(int64_t rows) const {
  FloatProduct part = *this;
  part.vector_blocks_ = vector_blocks_.with_rows(rows);
  if (split_) part.split_ = split_->with_rows(rows);
  return part;
}

void FloatProduct::run(const Parallel& parallel, FunctionRef<Operands(int64_t, int64_t)> source) const {
  blocks().for_blocks(parallel, [&](const ProductBlock& block, std::byte* scratch) {
    for (int64_t group = block.first_group; group < block.last_group; ++group) {
      Operands operands = source(group, block.row);
      operands.is_bottom = block.row + block.rows == size().rows;
      multiply(operands, block.rows, block.first_column, block.last_column, scratch);
    }
  });
}

void FloatProduct::multiply(const Operands& operands, int64_t rows, int64_t first, int64_t last,
                            std::byte* scratch) const {
  if (!split_) return multiply_vectors(operands, rows, first, last, scratch);
  const SplitProduct::RowSet wild = split_->multiply(operands, rows, first, last, scratch);
  if (wild.none()) return;
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t start = row;
    while (row < rows && wild[row]) ++row;
    if (row > start) multiply_vectors(operands.from_row(start), row - start, first, last, scratch);
  }
}

void FloatProduct::multiply_vectors(const Operands& operands, int64_t rows, int64_t first, int64_t last,
                                    std::byte* scratch) const {
  const Panels right = panels(operands.panels);
  FloatJob job(right, vector_blocks_, operands, rows, first, last, reinterpret_cast<float*>(scratch));
  vector_blocks_.multiply(job, rows, first, last);
}

}  // namespace plait::kernels
