#include <cstring>

#include "graph/analysis.hpp"
#include "graph/constants.hpp"
#include "ops/movement/movement.hpp"
#include "unit/ops/rules/properties.hpp"

namespace plait::testing {
namespace {

Fact sliced(const Fact& whole, size_t axis, int64_t first, int64_t last) {
  const auto list = [](int64_t value) { return Fact::of(list_tensor<int64_t>({value})); };
  return compute(Slice(), {whole, list(first), list(last), list(static_cast<int64_t>(axis))}, 1)[0];
}

bool have_same_bits(const Fact& a, const Fact& b) {
  const size_t bytes = a.constant.bytes();
  return a.shape == b.shape && (bytes == 0 || std::memcmp(a.constant.data(), b.constant.data(), bytes) == 0);
}

}  // namespace

int check_axis_use(const Node& node) {
  int compared = 0;
  const Fact& whole = node.output()->fact;
  for (size_t axis = 0; axis < whole.rank(); ++axis) {
    const auto axes = aligned_axes(node, axis);
    const int64_t size = whole.shape[axis].value();
    if (!axes || size < 2) continue;
    for (const auto& [first, last] : {std::pair<int64_t, int64_t>{0, 1}, {1, size}}) {
      std::vector<Fact> inputs = input_facts(node);
      for (size_t i = 0; i < inputs.size(); ++i) {
        if ((*axes)[i]) inputs[i] = sliced(inputs[i], *(*axes)[i], first, last);
      }
      require<Error>(have_same_bits(compute(*node.op, inputs, 1)[0], sliced(whole, axis, first, last)),
                     "the indices {} to {} along axis {} of {} depend on others", first, last, axis, whole);
      ++compared;
    }
  }
  return compared;
}

}  // namespace plait::testing
