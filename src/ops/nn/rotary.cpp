#include "ops/nn/rotary.hpp"

#include "base/checkpoint.hpp"
#include "ops/support/elements.hpp"
#include "ops/support/rules.hpp"

namespace plait {

std::string_view Rotary::name() const { return "Rotary"; }

void Rotary::infer_types(const Inference& node) const {
  node.output().type = common_type(node, x, types::floats, 3);
  require_types(node, positions, types::indices);
}

void Rotary::infer_shapes(const Inference& node) const {
  const Fact &input = node.input(x), &table = node.input(cosines);
  require_rank(input, 4, "the input");
  require_rank(table, 2, "the table of cosines");
  require_shape(node.input(sines), table.shape, "the table of sines");
  const Dim pairs = table.shape[1], size = input.shape[3], count = product(node.input(positions).shape);
  require(!pairs.is_constant() || !size.is_constant() || pairs.value() <= size.value() / 2,
          "the tables have angles for {} pairs, but a head has {} elements", pairs, size);
  require(given == Given::lasts ? may_equal(count, input.shape[0])
                                : may_equal(count, 1) || may_equal(count, input.shape[0] * input.shape[1]),
          "the positions have shape {}, for {} samples of {} steps", node.input(positions).shape,
          input.shape[0], input.shape[1]);
  node.output().set_shape(input.shape);
}

int64_t Rotary::position(const TensorView& numbers, int64_t sample, int64_t step, int64_t steps,
                         int64_t table_rows) const {
  const bool is_listed = given == Given::each && numbers.size() > 1;
  const auto number = read<int64_t>(numbers, is_listed               ? sample * steps + step
                                             : given == Given::lasts ? sample
                                                                     : 0);
  // Clamped, so that the sums cannot overflow.
  int64_t found = std::clamp<int64_t>(number, INT32_MIN, int64_t{1} << 62);
  if (!is_listed) found = step + (given == Given::lasts ? std::max<int64_t>(found + 1 - steps, 0) : found);
  require(found >= 0 && found < table_rows,
          "a token is at position {}, but the rotary tables have {} positions", found, table_rows);
  return found;
}

void Rotary::compute(const Arguments& node) const {
  const TensorView &in = node.input(x), &out = node.output();
  const int64_t steps = in.shape[1], heads = in.shape[2], size = in.shape[3],
                pairs = node.input(cosines).shape[1];
  for (int64_t head = 0; head < in.size() / size; ++head) {
    checkpoint(size);
    const int64_t token = head / heads, start = head * size;
    const int64_t row =
        position(node.input(positions), token / steps, token % steps, steps, node.input(cosines).shape[0]);
    for (int64_t i = 0; i < pairs; ++i) {
      const int64_t first = start + (interleaved ? 2 * i : i), second = first + (interleaved ? 1 : pairs);
      const auto a = read<double>(in, first), b = read<double>(in, second);
      const auto cosine = read<double>(node.input(cosines), row * pairs + i),
                 sine = read<double>(node.input(sines), row * pairs + i);
      write(out, first, a * cosine - b * sine);
      write(out, second, a * sine + b * cosine);
    }
    map_values<double>(in, out, {start + 2 * pairs, 1, size - 2 * pairs}, [](double value) { return value; });
  }
}

}  // namespace plait
