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

constexpr OpEntry entries[] = {{"Softmax", parse_softmax<false>}, {"LogSoftmax", parse_softmax<true>}};

}  // namespace

constinit const OpTable softmax_ops = entries;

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
    double peak = -HUGE_VAL, total = 0;
    for_each_value<double>(x, line, [&](double value) { peak = larger(peak, value); });
    for_each_value<double>(x, line, [&](double value) { total += std::exp(value - peak); });
    const double log_total = std::log(total);
    map_values<double>(x, node.output(), line, [&](double value) {
      return logarithm ? value - peak - log_total : std::exp(value - peak) / total;
    });
  }
}

}  // namespace plait
