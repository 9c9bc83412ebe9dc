// Running sums and products along an axis.
#include "ops/families.hpp"
#include "ops/support/arithmetic.hpp"
#include "ops/support/rules.hpp"
#include "ops/support/walk.hpp"

namespace plait {
namespace {

/// Inputs: x, axis.
struct Cumulative final : Op {
  std::string_view name() const override { return multiplies ? "CumProd" : "CumSum"; }

  void infer_types(const Inference& node) const override {
    require_types(node, 0, types::numbers, 1);
    infer_rearranged_types(node);
  }

  void infer_shapes(const Inference& node) const override {
    const Dim axis = integer_scalar(node.input(1), "the axis");
    infer_shape_along(node, axis.is_constant() ? axis.value() : 0);
  }

  void compute(const Arguments& node) const override {
    const TensorView& x = node.input(0);
    const AroundAxis around(x.shape, read<int64_t>(node.input(1)));
    with_wide_type(x.type, [&]<class T>(T) {
      for (int64_t number = 0; number < around.line_count(); ++number) {
        Line line = around.line(number);
        if (reverse) line = {line.at(line.count - 1), -line.step, line.count};
        T total = multiplies ? 1 : 0;
        map_values<T>(x, node.output(), line, [&](T value) {
          const T before = total;
          total = multiplies ? times(total, value) : plus(total, value);
          return exclusive ? before : total;
        });
      }
    });
  }

  bool multiplies = false, exclusive = false, reverse = false;
};

template <bool multiplies>
OpPtr parse_cumulative(Attributes& attributes) {
  Cumulative op;
  op.multiplies = multiplies;
  op.exclusive = attributes.take_flag("exclusive");
  op.reverse = attributes.take_flag("reverse");
  return make_op(op);
}

constexpr OpEntry entries[] = {{"CumSum", parse_cumulative<false>, 2, 2},
                               {"CumProd", parse_cumulative<true>, 2, 2}};

}  // namespace

constinit const OpTable scan_ops = entries;

}  // namespace plait
