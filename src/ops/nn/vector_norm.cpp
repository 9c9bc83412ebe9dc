#include "ops/nn/vector_norm.hpp"

#include <cmath>

#include "ops/families.hpp"
#include "ops/support/rules.hpp"
#include "ops/support/walk.hpp"

namespace plait {
namespace {

OpPtr parse_lp_norm(Attributes& attributes) {
  LpNorm op;
  op.axis = attributes.take_or("axis", op.axis);
  op.p = attributes.take_or("p", op.p);
  require(op.p == 1 || op.p == 2, "attribute 'p' is {}; expected 1 or 2", op.p);
  return make_op(op);
}

OpPtr parse_local_response_norm(Attributes& attributes) {
  LocalResponseNorm op;
  op.size = attributes.take_required<int64_t>("size");
  require(op.size >= 1, "attribute 'size' is {}; expected 1 or more", op.size);
  op.alpha = attributes.take_or("alpha", op.alpha);
  op.beta = attributes.take_or("beta", op.beta);
  op.bias = attributes.take_or("bias", op.bias);
  return make_op(op);
}

constexpr OpEntry vector_norm_entries[] = {{"LpNormalization", parse_lp_norm},
                                           {"LRN", parse_local_response_norm}};

}  // namespace

extern constinit const OpTable vector_norm_ops{vector_norm_entries};

std::string_view LpNorm::name() const { return "LpNormalization"; }

void LpNorm::infer_types(const Inference& node) const {
  node.output().type = common_type(node, 0, types::floats);
}

void LpNorm::infer_shapes(const Inference& node) const { infer_shape_along(node, axis); }

void LpNorm::compute(const Arguments& node) const {
  const TensorView& x = node.input(0);
  const AroundAxis around(x.shape, axis);
  for (int64_t number = 0; number < around.line_count(); ++number) {
    double norm = 0;
    for_each_value<double>(x, around.line(number),
                           [&](double value) { norm += p == 1 ? std::fabs(value) : value * value; });
    if (p == 2) norm = std::sqrt(norm);
    map_values<double>(x, node.output(), around.line(number),
                       [&](double value) { return norm == 0 ? 0 : value / norm; });
  }
}

std::string_view LocalResponseNorm::name() const { return "LRN"; }

void LocalResponseNorm::infer_types(const Inference& node) const {
  node.output().type = common_type(node, 0, types::floats);
}

void LocalResponseNorm::infer_shapes(const Inference& node) const { infer_shape_along(node, 1); }

void LocalResponseNorm::compute(const Arguments& node) const {
  const TensorView& x = node.input(0);
  const AroundAxis around(x.shape, 1);
  for (int64_t number = 0; number < around.line_count(); ++number) {
    const Line line = around.line(number);
    int64_t channel = 0;
    map_values<double>(x, node.output(), line, [&](double value) {
      const int64_t first = std::max<int64_t>(channel - (size - 1) / 2, 0);
      const int64_t last = std::min(++channel + size / 2, line.count);
      double squares = 0;
      for_each_value<double>(x, {line.at(first), line.step, last - first},
                             [&](double near) { squares += near * near; });
      return value / std::pow(bias + alpha * squares / static_cast<double>(size), beta);
    });
  }
}

}  // namespace plait
