#include "ops/quantized/blocks.hpp"

#include <bit>

#include "base/checked.hpp"
#include "base/checkpoint.hpp"
#include "base/rounding.hpp"
#include "ops/families.hpp"
#include "ops/support/indexing.hpp"
#include "ops/support/rules.hpp"

namespace plait {
namespace {

constexpr Types only_bytes{"uint8", {DataType::uint8}};

int64_t take_positive(Attributes& attributes, std::string_view name, std::optional<int64_t> fallback = {}) {
  const int64_t value =
      fallback ? attributes.take_or(name, *fallback) : attributes.take_required<int64_t>(name);
  require(value > 0 && value <= INT32_MAX, "attribute '{}' is {}; expected 1 to {}", name, value, INT32_MAX);
  return value;
}

BlockFormat take_block_format(Attributes& attributes, std::optional<int64_t> default_block = {}) {
  const BlockFormat format{take_positive(attributes, "bits", 4),
                           take_positive(attributes, "block_size", default_block)};
  require<UnsupportedError>(format.bits == 2 || format.bits == 4 || format.bits == 8,
                            "weights of {} bits are not supported; expected 2, 4 or 8", format.bits);
  require(format.block >= 16 && std::has_single_bit(static_cast<uint64_t>(format.block)),
          "attribute 'block_size' is {}; expected a power of two, from 16 on", format.block);
  return format;
}

OpPtr parse_matmul_blocks(Attributes& attributes) {
  MatMulBlocks op;
  op.format = take_block_format(attributes);
  op.depth = take_positive(attributes, "K");
  op.columns = take_positive(attributes, "N");
  constexpr int64_t level_of_int8 = 4;
  op.may_round_input = attributes.take_or<int64_t>("accuracy_level", 0) == level_of_int8;
  require<UnsupportedError>(attributes.take_or<int64_t>("weight_prepacked", 0) == 0,
                            "weights that are packed for one GPU's kernels are not supported");
  return make_op(op);
}

OpPtr parse_gather_blocks(Attributes& attributes) {
  GatherBlocks op;
  op.format = take_block_format(attributes, 128);
  op.blocked_axis = attributes.take_or("quantize_axis", op.blocked_axis);
  const auto axis = attributes.take_or<int64_t>("gather_axis", 0);
  require<UnsupportedError>(axis == 0, "attribute 'gather_axis' is {}; only 0 is supported", axis);
  return make_op(op);
}

constexpr OpEntry block_entries[] = {
    {"GatherBlockQuantized", parse_gather_blocks, 3, 4},
    {"MatMulNBits", parse_matmul_blocks, 3, 6},
};

void require_elements(const Inference& node, size_t index, Dim expected, std::string_view what) {
  if (!node.has(index)) return;
  const Dims& shape = node.input(index).shape;
  require(may_equal(product(shape), expected), "{} has shape {}; expected {} elements", what, shape,
          expected);
}

/// One row of weights, with its scales and zero points.
class BlockRow {
 public:
  BlockRow(const BlockFormat& format, const uint8_t* weights, const TensorView& scales,
           const TensorView* zeros, int64_t row, int64_t blocks)
      : format_(format), weights_(weights), scales_(scales), zeros_(zeros), row_(row), blocks_(blocks) {}

  double real(int64_t index, int64_t block) {
    if (block != block_) {
      block_ = block;
      scale_ = read<double>(scales_, row_ * blocks_ + block);
      zero_ = zeros_ == nullptr ? static_cast<double>(format_.default_zero())
              : zeros_->type != DataType::uint8
                  ? read<double>(*zeros_, row_ * blocks_ + block)
                  : format_.at(zeros_->as<uint8_t>() + row_ * format_.bytes_for(blocks_), block);
    }
    return (format_.at(weights_, index) - zero_) * scale_;
  }

 private:
  const BlockFormat& format_;
  const uint8_t* weights_;
  const TensorView& scales_;
  const TensorView* zeros_;
  int64_t row_, blocks_;
  int64_t block_ = -1;  // whose scale and zero point these are
  double scale_ = 0, zero_ = 0;
};

}  // namespace

extern constinit const OpTable block_ops{block_entries, microsoft_domain};

std::string_view MatMulBlocks::name() const { return "MatMulNBits"; }

void MatMulBlocks::infer_types(const Inference& node) const {
  require_types(node, x, types::floats, 1);
  require_types(node, weights, only_bytes, 1);
  require_type_of(node, scales, x);
  if (node.has(zeros) && node.input(zeros).type != DataType::uint8) require_type_of(node, zeros, x);
  require_types(node, groups, types::indices, 1);
  if (node.has(bias)) require_type_of(node, bias, x);
  node.output().type = node.input(x).type;
}

void MatMulBlocks::infer_shapes(const Inference& node) const {
  Dims shape = node.input(x).shape;
  require(!shape.empty() && may_equal(shape.back(), depth),
          "cannot multiply {} by a matrix of {} rows: the inner sizes differ", shape, depth);
  require_elements(node, weights, checked_multiply(columns, blocks() * format.bytes_for(format.block)),
                   "the tensor of weights");
  require_elements(node, scales, columns * blocks(), "the tensor of scales");
  const bool are_packed = node.has(zeros) && node.input(zeros).type == DataType::uint8;
  require_elements(node, zeros, columns * (are_packed ? format.bytes_for(blocks()) : blocks()),
                   "the tensor of zero points");
  require_elements(node, bias, columns, "the bias");
  if (node.has(groups)) {
    const Dim count = product(node.input(groups).shape);
    require(!count.is_constant() || count.value() >= depth, "g_idx has {} elements; expected at least {}",
            count, depth);
  }
  shape.back() = columns;
  node.output().set_shape(shape);
}

void MatMulBlocks::compute(const Arguments& node) const {
  const int64_t column_bytes = blocks() * format.bytes_for(format.block);
  const auto block_of = [&](int64_t k) {
    if (!node.has(groups)) return k / format.block;
    const auto block = read<int64_t>(node.input(groups), k);
    require(block >= 0 && block < blocks(), "g_idx names the block {}, and there are {}", block, blocks());
    return block;
  };
  for (int64_t i = 0; i < node.output().size(); ++i) {
    checkpoint(depth);
    const int64_t column = i % columns;
    BlockRow row(format, node.input(weights).as<uint8_t>() + column * column_bytes, node.input(scales),
                 node.has(zeros) ? &node.input(zeros) : nullptr, column, blocks());
    double sum = node.has(bias) ? read<double>(node.input(bias), column) : 0;
    int64_t k = 0;
    for_each_value<double>(node.input(x), {i / columns * depth, 1, depth}, [&](double value) {
      sum += value * row.real(k, block_of(k));
      ++k;
    });
    write(node.output(), i, sum);
  }
}

std::string_view GatherBlocks::name() const { return "GatherBlockQuantized"; }

void GatherBlocks::infer_types(const Inference& node) const {
  require_types(node, table, only_bytes, 1);
  require_types(node, indices, types::indices, 1);
  require_types(node, scales, types::floats, 1);
  require_types(node, zeros, only_bytes, 1);
  node.output().type = node.input(scales).type;
}

void GatherBlocks::infer_shapes(const Inference& node) const {
  Dims rows = node.input(table).shape;
  require_rank_at_least(node.input(table), 2, "the table");
  if (has_axis_of_blocks) rows = {rows[0], product(rows.slice(1, rows.size()))};
  require<UnsupportedError>(resolve_axis(blocked_axis, rows.size()) + 1 == rows.size(),
                            "attribute 'quantize_axis' is {}; only the last axis is supported", blocked_axis);
  rows.back() = rows.back() * (8 / format.bits);
  if (rows.back().is_constant()) {
    const Dim count = product(rows.slice(0, rows.size() - 1));
    const int64_t blocks = ceil_div(rows.back().value(), format.block);
    require_elements(node, scales, count * blocks, "the tensor of scales");
    require_elements(node, zeros, count * format.bytes_for(blocks), "the tensor of zero points");
  }
  Dims shape = node.input(indices).shape;
  for (const Dim size : rows.slice(1, rows.size())) shape.push_back(size);
  node.output().set_shape(shape);
}

void GatherBlocks::compute(const Arguments& node) const {
  const TensorView &picks = node.input(indices), &y = node.output();
  const int64_t width = y.shape.back(), rows_of_a_pick = y.size() / picks.size() / width;
  for (int64_t i = 0; i < y.size() / width; ++i) {
    checkpoint(width);
    const int64_t pick = resolve_index(read<int64_t>(picks, i / rows_of_a_pick), node.input(table).shape[0]);
    const int64_t index = pick * rows_of_a_pick + i % rows_of_a_pick;
    BlockRow row(format, node.input(table).as<uint8_t>() + index * format.bytes_for(width),
                 node.input(scales), node.has(zeros) ? &node.input(zeros) : nullptr, index,
                 ceil_div(width, format.block));
    WideBlock<double> values;
    for (int64_t first = 0; first < width; first += block_size) {
      const Line part = Line{i * width, 1, width}.block(first);
      for (int64_t k = 0; k < part.count; ++k) values[k] = row.real(first + k, (first + k) / format.block);
      store(y, part, values.data());
    }
  }
}

}  // namespace plait
