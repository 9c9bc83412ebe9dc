#include "ops/quantized/experts.hpp"

#include "base/checkpoint.hpp"
#include "base/rounding.hpp"
#include "ops/support/indexing.hpp"
#include "ops/support/rules.hpp"

namespace plait {
namespace {

/// A last axis of 1 may be left out, as it is where there are no blocks.
void require_expert_shape(const Fact& fact, Dims expected, std::string_view what) {
  if (fact.rank() + 1 == expected.size() && may_equal(expected.back(), 1)) {
    expected = expected.slice(0, fact.rank());
  }
  require_shape(fact, expected, what);
}

Dim packed_bytes(const BlockFormat& format, Dim count) {
  return count.is_constant() ? ceil_div(count.value(), 8 / format.bits) : Dim::unknown();
}

}  // namespace

std::string_view ExpertProduct::name() const { return "ExpertProduct"; }

int64_t ExpertProduct::zero_point(const uint8_t* points, int64_t expert, int64_t column, int64_t block,
                                  int64_t columns, int64_t depth) const {
  if (points == nullptr) return format->default_zero();
  if (format->block == 0) return format->at(points + expert * format->bytes_for(columns), column);
  return format->at(points + (expert * columns + column) * format->bytes_for(blocks(depth)), block);
}

void ExpertProduct::infer_types(const Inference& node) const {
  require_types(node, x, types::floats, 1);
  require_types(node, chosen, {"int64", {DataType::int64}}, 1);
  const DataType type = node.input(x).type;
  const auto require_type = [&](Input index, DataType expected, std::string_view what) {
    if (!node.has(index)) return;
    require(node.input(index).type == expected, "the experts' {} have type {}; expected {}", what,
            node.input(index).type, expected);
  };
  require_type(weights, format ? DataType::uint8 : type, "weights");
  require_type(bias, type, "biases");
  require_type(zeros, DataType::uint8, "zero points");
  require(!format || node.has(scales), "the experts' weights have no scales");
  require_types(node, scales, types::floats, 1);
  node.output().type = type;
}

void ExpertProduct::infer_shapes(const Inference& node) const {
  require_rank(node.input(x), 3, "the experts' input");
  require_rank(node.input(chosen), 2, "the tensor of chosen experts");
  require_rank(node.input(weights), 3, "the tensor of the experts' weights");
  const Dims &rows = node.input(x).shape, &choices = node.input(chosen).shape,
             &all = node.input(weights).shape;
  const Dim experts = all[0], columns = all[1], depth = all[2] * (format ? 8 / format->bits : 1);
  require(may_equal(rows[0], choices[0]), "the router has {} rows for {} tokens", choices[0], rows[0]);
  require(may_equal(rows[1], 1) || may_equal(rows[1], choices[1]), "a token has {} rows for {} experts",
          rows[1], choices[1]);
  require(may_equal(rows[2], depth), "the experts' weights of shape {} take rows of {} elements, but get {}",
          all, depth, rows[2]);
  if (node.has(bias))
    require_shape(node.input(bias), {experts, columns}, "the tensor of the experts' biases");
  if (format) {
    require(format->block == 0 || !depth.is_constant() || depth.value() % format->block == 0,
            "the experts' rows of {} weights are not whole blocks of {}", depth, format->block);
    const Dim count = depth.is_constant() ? Dim(blocks(depth.value())) : Dim::unknown();
    require_expert_shape(node.input(scales), {experts, columns, count}, "the tensor of the experts' scales");
    if (node.has(zeros)) {
      require_expert_shape(node.input(zeros),
                           format->block > 0 ? Dims{experts, columns, packed_bytes(*format, count)}
                                             : Dims{experts, packed_bytes(*format, columns)},
                           "the tensor of the experts' zero points");
    }
  }
  node.output().set_shape({choices[0], choices[1], columns});
}

void ExpertProduct::compute(const Arguments& node) const {
  const TensorView &rows = node.input(x), &all = node.input(weights), &y = node.output();
  const int64_t depth = rows.shape[2], columns = y.shape[2];
  const uint8_t* points = node.has(zeros) ? node.input(zeros).as<uint8_t>() : nullptr;
  for (int64_t i = 0; i < y.size(); ++i) {
    checkpoint(depth + 1);
    const int64_t choice = i / columns, column = i % columns;
    const int64_t expert = resolve_index(read<int64_t>(node.input(chosen), choice), all.shape[0]);
    const int64_t line = expert * columns + column, row = rows.shape[1] == 1 ? choice / y.shape[1] : choice;
    double sum = node.has(bias) ? read<double>(node.input(bias), line) : 0, scale = 0;
    int64_t zero = 0;
    WideBlock<double> left, right;
    for (int64_t first = 0; first < depth; first += block_size) {
      const Line part = Line{0, 1, depth}.block(first);
      load(rows, part.moved(row * depth), left.data());
      if (!format) load(all, part.moved(line * depth), right.data());
      for (int64_t k = first; format && k < first + part.count; ++k) {
        if (const int64_t length = depth / blocks(depth); k % length == 0) {
          scale = read<double>(node.input(scales), line * blocks(depth) + k / length);
          zero = zero_point(points, expert, column, k / length, columns, depth);
        }
        right[k - first] =
            static_cast<double>(format->at(all.as<uint8_t>(), line * depth + k) - zero) * scale;
      }
      for (int64_t k = 0; k < part.count; ++k) sum += left[k] * right[k];
    }
    write(y, i, sum);
  }
}

}  // namespace plait
