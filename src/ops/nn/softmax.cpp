#include <utility>

#include "ops/families.hpp"
#include "ops/nn/normalization.hpp"
#include "ops/support/arithmetic.hpp"
#include "ops/support/rules.hpp"
#include "ops/support/walk.hpp"

namespace plait {
namespace {

template <bool logarithm>
OpPtr parse_softmax(Attributes& attributes) {
  Softmax op;
  op.axis = attributes.take_or("axis", op.axis);
  op.logarithm = logarithm;
  return make_op(op);
}

constexpr OpEntry softmax_entries[] = {{"Softmax", parse_softmax<false>},
                                       {"LogSoftmax", parse_softmax<true>}};

}  // namespace

extern constinit const OpTable softmax_ops{softmax_entries};

std::string_view Softmax::name() const { return logarithm ? "LogSoftmax" : "Softmax"; }

void Softmax::infer_types(const Inference& node) const {
  node.output().type = common_type(node, 0, types::floats);
}

void Softmax::infer_shapes(const Inference& node) const { infer_shape_along(node, axis); }

void Softmax::compute(const Arguments& node) const {
  const TensorView& x = node.input(0);
  const AroundAxis around(x.shape, axis);
  for (int64_t number = 0; number < around.line_count(); ++number) {
    const Line line = around.line(number);
    double peak = -HUGE_VAL, rest = 0;
    for_each_value<double>(x, line, [&](double value) { peak = larger(peak, value); });
    // The largest element's term, 1, stays out of the sum, so that a tiny log-probability keeps its digits.
    bool has_seen_peak = !std::isfinite(peak);
    for_each_value<double>(x, line, [&](double value) {
      if (value != peak || std::exchange(has_seen_peak, true)) rest += std::exp(value - peak);
    });
    const double total = 1 + rest, log_total = std::log1p(rest);
    map_values<double>(x, node.output(), line, [&](double value) {
      return logarithm ? value - peak - log_total : std::exp(value - peak) / total;
    });
  }
}

}  // namespace plait
