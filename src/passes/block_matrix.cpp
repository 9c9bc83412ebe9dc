#include "passes/block_matrix.hpp"

#include <cstring>

#include "base/rounding.hpp"
#include "ops/quantized/quantize.hpp"
#include "ops/quantized/unpack.hpp"
#include "ops/support/elements.hpp"
#include "passes/folding_allowance.hpp"

namespace plait::passes {
namespace {

/// Constant integers of 8 bits or fewer, as the file has them.
struct StoredIntegers {
  explicit StoredIntegers(const Value& value) {
    const UnpackIntegers* unpack = unpacking_of(&value);
    bytes = (unpack != nullptr ? value.producer->input(0) : &value)->fact.constant;
    format.bits = unpack != nullptr ? unpack->bits : 8;
    offset = value.fact.type == DataType::int8 ? static_cast<int>(format.default_zero()) : 0;
  }

  int at(int64_t index) const {
    return (format.at(static_cast<const uint8_t*>(bytes.data()), index) ^ offset) - offset;
  }

  /// Those of all the integers in a byte.
  uint8_t sign_bits() const { return static_cast<uint8_t>(offset * (255 / ((1 << format.bits) - 1))); }

  Tensor bytes;
  BlockFormat format;
  int offset;  ///< makes them unsigned, and is also their sign bit
};

/// How far apart the elements of a matrix lie.
struct MatrixSteps {
  int64_t row, depth;
};

/// These three functions write the source's integers, made unsigned, into rows of zeros.
void repack_by_field(const StoredIntegers& source, MatrixSteps steps, const BlockMatrix& matrix) {
  const int64_t bits = matrix.format.bits, row_bytes = matrix.weights.shape().back();
  auto* const out = static_cast<uint8_t*>(matrix.weights.data());
  for (int64_t row = 0; row < matrix.rows; ++row) {
    for (int64_t k = 0; k < matrix.depth; ++k) {
      const int field = source.at(row * steps.row + k * steps.depth) + source.offset;
      out[row * row_bytes + k * bits / 8] |= static_cast<uint8_t>(field << (k * bits % 8));
    }
  }
}

/// For rows that lie in whole bytes.
void repack_by_byte(const StoredIntegers& source, const BlockMatrix& matrix) {
  const int64_t given = matrix.format.bytes_for(matrix.depth), row_bytes = matrix.weights.shape().back();
  const uint8_t signs = source.sign_bits();
  for (int64_t row = 0; row < matrix.rows; ++row) {
    const uint8_t* in = static_cast<const uint8_t*>(source.bytes.data()) + row * given;
    std::transform(in, in + given, static_cast<uint8_t*>(matrix.weights.data()) + row * row_bytes,
                   [signs](uint8_t byte) { return byte ^ signs; });
  }
}

/// For a transposed matrix whose sizes are both whole bytes. A few bytes that lie under each other are a
/// square of fields, whose transpose is as many bytes of the result.
template <int bits>
void repack_by_square(const StoredIntegers& source, const BlockMatrix& matrix) {
  constexpr int side = 8 / bits;
  constexpr int64_t tile = 64;  // a cache line, of the source one way and of the result the other
  const int64_t across = matrix.rows / side, down = matrix.depth / side,
                row_bytes = matrix.weights.shape().back();
  const auto* const in = static_cast<const uint8_t*>(source.bytes.data());
  auto* const out = static_cast<uint8_t*>(matrix.weights.data());
  const uint8_t signs = source.sign_bits();
  for (int64_t top = 0; top < down; top += tile) {
    for (int64_t x = 0; x < across; ++x) {
      for (int64_t y = top; y < std::min(down, top + tile); ++y) {
        unsigned square[side];
        for (int i = 0; i < side; ++i) square[i] = in[(y * side + i) * across + x];
        for (int j = 0; j < side; ++j) {
          unsigned byte = 0;
          for (int i = 0; i < side; ++i) byte |= (square[i] >> (j * bits) & ((1U << bits) - 1)) << (i * bits);
          out[(x * side + j) * row_bytes + y] = static_cast<uint8_t>(byte ^ signs);
        }
      }
    }
  }
}

Tensor zeroed_bytes(const Shape& shape) {
  Tensor tensor(DataType::uint8, shape);
  std::memset(tensor.data(), 0, tensor.bytes());
  return tensor;
}

void repack_weights(const StoredIntegers& source, Shape shape, bool transposed, BlockMatrix& matrix) {
  const int64_t padded = round_up(matrix.depth, matrix.format.block),
                row_bytes = matrix.format.bytes_for(padded);
  if (transposed) shape[0] = matrix.rows;
  shape.back() = row_bytes;
  if (!transposed && source.offset == 0 && padded == matrix.depth) {
    matrix.weights =
        Tensor::borrow(DataType::uint8, shape, source.bytes.data(), std::make_shared<Tensor>(source.bytes));
    return;
  }
  matrix.weights = zeroed_bytes(shape);
  const int64_t bits = matrix.format.bits;
  if (matrix.depth * bits % 8 != 0 || (transposed && matrix.rows * bits % 8 != 0))
    return repack_by_field(source, transposed ? MatrixSteps{1, matrix.rows} : MatrixSteps{matrix.depth, 1},
                           matrix);
  if (!transposed) return repack_by_byte(source, matrix);
  (bits == 2 ? repack_by_square<2> : bits == 4 ? repack_by_square<4> : repack_by_square<8>)(source, matrix);
}

}  // namespace

bool dequantizes_blocks(const Node& node) {
  const auto* dequantize = node.op->as<DequantizeLinear>();
  if (dequantize == nullptr || !is_8_bit_integer(node.input(0)->fact.type)) return false;
  const auto is_known = [](const Value* input) {
    return input == nullptr || input->is_constant() || unpacking_of(input) != nullptr;
  };
  // Without a rank for the output, the shape rule has not checked the scales.
  return std::ranges::all_of(node.inputs, is_known) && node.output()->fact.ranked &&
         node.output()->fact.rank() >= 2 && !product(node.output()->fact.shape).is(0) &&
         (unpacking_of(node.input(0)) != nullptr || dequantize->granularity.block_size > 0);
}

std::optional<BlockMatrix> repack_blocks(const Node& node, bool transposed, std::string_view& refusal) {
  const auto refuse = [&](std::string_view reason) {
    refusal = reason;
    return std::nullopt;
  };
  const Granularity& given = node.op->as<DequantizeLinear>()->granularity;
  const Shape shape = node.input(0)->fact.concrete_shape().value();
  const TensorView scales = view_of(node.input(1)->fact.constant);
  const StoredIntegers source(*node.input(0));
  const size_t depth_axis = transposed ? 0 : shape.size() - 1;
  BlockMatrix matrix{.rows = element_count(shape) / shape[depth_axis], .depth = shape[depth_axis]};

  // The scale of a row's depth k is number (row / rows_alike % period) * steps.row + k / run * steps.depth.
  int64_t run = INT64_MAX, rows_alike = 1, period = matrix.rows;
  MatrixSteps steps{0, 0};
  if (scales.size() > 1) {
    const size_t axis = resolve_axis(given.axis, shape.size());
    if ((axis == depth_axis) != (given.block_size > 0))
      return refuse("the weights' scales are neither in blocks along a row nor one for each row");
    if (axis == depth_axis) {
      run = given.block_size;
      steps = transposed ? MatrixSteps{1, matrix.rows} : MatrixSteps{scales.shape.back(), 1};
    } else {
      steps.row = 1;
      period = shape[axis];
      for (size_t later = axis + 1; later < depth_axis; ++later) rows_alike *= shape[later];
    }
  }
  matrix.format = {source.format.bits, run >= matrix.depth ? block_for_one_scale(matrix.depth) : run & -run};
  if (matrix.format.block < 16) return refuse("the weights' block size is not a multiple of 16");
  const DataType type = node.output()->fact.type;
  if (type != scales.type && size_of(type) <= size_of(scales.type))
    return refuse("the weights' type cannot hold their scales");
  FoldingAllowance& left = FoldingAllowance::current();
  const int64_t blocks = ceil_div(matrix.depth, matrix.format.block);
  const int64_t bytes =
      matrix.rows * blocks *
      (matrix.format.bytes_for(matrix.format.block) + 1 + static_cast<int64_t>(size_of(type)));
  if (bytes > left.bytes) return refuse("the model's constants have grown too much");
  left.bytes -= bytes;

  const auto zeros = node.input(2) != nullptr ? std::optional(StoredIntegers(*node.input(2))) : std::nullopt;
  matrix.scales = Tensor(type, {matrix.rows, blocks});
  matrix.zeros = zeroed_bytes({matrix.rows, matrix.format.bytes_for(blocks)});
  const TensorView new_scales = view_of(matrix.scales);
  bool are_default = true;
  std::vector<double> row_scales(blocks);
  std::vector<int64_t> places(blocks);
  for (int64_t block = 0; block < blocks; ++block)
    places[block] = block * matrix.format.block / run * steps.depth;
  for (int64_t row = 0; row < matrix.rows; ++row) {
    const int64_t first = row / rows_alike % period * steps.row;
    uint8_t* const points = matrix.zeros.values<uint8_t>().data() + row * matrix.format.bytes_for(blocks);
    load_scattered(scales, first, places, row_scales.data());
    store(new_scales, {row * blocks, 1, blocks}, row_scales.data());
    for (int64_t block = 0; block < blocks; ++block) {
      const int zero = (zeros ? zeros->at(first + places[block]) : 0) + source.offset;
      if (zero < 0 || zero >> matrix.format.bits != 0)
        return refuse("a zero point has more bits than a weight");
      points[block * matrix.format.bits / 8] |=
          static_cast<uint8_t>(zero << (block * matrix.format.bits % 8));
      are_default &= zero == matrix.format.default_zero();
    }
  }
  if (are_default) matrix.zeros = {};
  repack_weights(source, shape, transposed, matrix);
  return matrix;
}

}  // namespace plait::passes
