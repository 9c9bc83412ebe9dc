#include "ops/math/cumulative.hpp"

#include "ops/families.hpp"
#include "ops/support/arithmetic.hpp"
#include "ops/support/rules.hpp"
#include "ops/support/walk.hpp"

namespace plait {
namespace {

template <bool multiplies>
OpPtr parse_cumulative(Attributes& attributes) {
  Cumulative op;
  op.multiplies = multiplies;
  op.exclusive = attributes.take_flag("exclusive");
  op.reverse = attributes.take_flag("reverse");
  return make_op(op);
}

constexpr OpEntry cumulative_entries[] = {{"CumSum", parse_cumulative<false>, 2, 2},
                                          {"CumProd", parse_cumulative<true>, 2, 2},
                                          {"LogCumSumExp", with_axis<LogCumSumExp>}};

}  // namespace

extern constinit const OpTable cumulative_ops{cumulative_entries};

std::string_view Cumulative::name() const { return multiplies ? "CumProd" : "CumSum"; }

void Cumulative::infer_types(const Inference& node) const {
  require_types(node, 0, types::numbers, 1);
  infer_rearranged_types(node);
}

void Cumulative::infer_shapes(const Inference& node) const {
  const Dim axis = integer_scalar(node.input(1), "the axis");
  infer_shape_along(node, axis.is_constant() ? axis.value() : 0);
}

void Cumulative::compute(const Arguments& node) const {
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

std::string_view LogCumSumExp::name() const { return "LogCumSumExp"; }

void LogCumSumExp::infer_types(const Inference& node) const {
  node.output().type = common_type(node, 0, types::floats);
}

void LogCumSumExp::infer_shapes(const Inference& node) const { infer_shape_along(node, axis); }

void LogCumSumExp::compute(const Arguments& node) const {
  const AroundAxis around(node.input(0).shape, axis);
  for (int64_t number = 0; number < around.line_count(); ++number) {
    double total = -HUGE_VAL;
    map_values<double>(node.input(0), node.output(), around.line(number), [&](double value) {
      const double high = larger(total, value), low = smaller(total, value);
      return total = std::isinf(high) ? high : high + std::log1p(std::exp(low - high));
    });
  }
}

}  // namespace plait
