#include "ops/nn/rotary_by_angles.hpp"

#include "base/checkpoint.hpp"
#include "ops/support/rules.hpp"
#include "ops/support/walk.hpp"

namespace plait {

std::string_view RotaryByAngles::name() const { return "RotaryByAngles"; }

void RotaryByAngles::infer_types(const Inference& node) const {
  node.output().type = common_type(node, x, types::floats);
}

void RotaryByAngles::infer_shapes(const Inference& node) const {
  Dims shape;
  for (const Fact* input : node.inputs) {
    require_rank_at_least(*input, 1, "the input or a table of angles");
    shape = broadcast(shape, input->shape.slice(0, input->rank() - 1));
  }
  const Dim angles = node.input(cosines).dim(-1), size = node.input(x).dim(-1);
  require(may_equal(angles, node.input(sines).dim(-1)), "the cosines have shape {}, but the sines have {}",
          node.input(cosines).shape, node.input(sines).shape);
  require(!angles.is_constant() || !size.is_constant() || pairs(angles.value()) <= size.value() / 2,
          "the tables have angles for {} pairs, but a head has {} elements", pairs(angles.value()), size);
  shape.push_back(size);
  node.output().set_shape(shape);
}

void RotaryByAngles::compute(const Arguments& node) const {
  const TensorView &in = node.input(x), &cosine = node.input(cosines), &sine = node.input(sines),
                   &out = node.output();
  const int64_t size = out.shape.back(), count = pairs(cosine.shape.back());
  const int64_t second_angles = has_both_halves ? count : 0;
  const auto steps = [&](const TensorView& input) {
    Shape target = out.shape;
    target.back() = input.shape.back();
    return stretched(input.shape, target);
  };
  const Walk heads(out.shape.slice(0, out.rank() - 1), {steps(in), steps(cosine), steps(sine)});
  heads.for_each_element([&](int64_t head, const Walk::Offsets& at) {
    checkpoint(size);
    for (int64_t i = 0; i < count; ++i) {
      const int64_t first = interleaved ? 2 * i : i, second = first + (interleaved ? 1 : count);
      const auto a = read<double>(in, at[x] + first), b = read<double>(in, at[x] + second);
      write(out, head * size + first,
            a * read<double>(cosine, at[cosines] + i) - b * read<double>(sine, at[sines] + i));
      write(out, head * size + second,
            a * read<double>(sine, at[sines] + second_angles + i) +
                b * read<double>(cosine, at[cosines] + second_angles + i));
    }
    const Line rest{2 * count, 1, size - 2 * count};
    copy_line(in, rest.moved(at[x]), out, rest.moved(head * size));
  });
}

}  // namespace plait
