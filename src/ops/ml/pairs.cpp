#include "ops/ml/pairs.hpp"

#include <cmath>
#include <numeric>

#include "base/checkpoint.hpp"
#include "ops/families.hpp"
#include "ops/support/rules.hpp"

namespace plait {
namespace {

struct OverPairs : Op {
  explicit OverPairs(int64_t count) : classes(count) {}

  Continuity continuity() const final { return Continuity::sensitive; }

  void infer_shapes(const Inference& node) const final {
    require_shape(node.input(0), {Dim::unknown(), classes * (classes - 1) / 2}, "the result of the pairs");
    node.output().set_shape({node.input(0).shape[0], classes});
    if (node.outputs.size() > 1) node.output(1).set_shape({classes + 2, classes});
  }

  /// Calls `visit(first, second, value)` for one row.
  template <class Visit>
  void for_each_pair(const TensorView& x, int64_t row, const Visit& visit) const {
    const float* next = x.as<float>() + row * x.shape[1];
    checkpoint(x.shape[1] + 1);
    for (int64_t first = 0; first < classes; ++first) {
      for (int64_t second = first + 1; second < classes; ++second) visit(first, second, *next++);
    }
  }

  int64_t classes;
};

struct PairVotes final : OverPairs {
  using OverPairs::OverPairs;

  std::string_view name() const override { return "PairVotes"; }

  void infer_types(const Inference& node) const override {
    require_types(node, 0, types::only_float32);
    node.output().type = DataType::int64;
  }

  void compute(const Arguments& node) const override {
    for (int64_t row = 0; row < node.output().shape[0]; ++row) {
      int64_t* const votes = node.output().as<int64_t>() + row * classes;
      std::fill_n(votes, classes, 0);
      for_each_pair(node.input(0), row, [&](int64_t first, int64_t second, float decision) {
        ++votes[decision > 0 ? first : second];
      });
    }
  }
};

struct PairCoupling final : OverPairs {
  using OverPairs::OverPairs;

  std::string_view name() const override { return "PairCoupling"; }

  void infer_types(const Inference& node) const override {
    node.output().type = common_type(node, 0, types::only_float32);
    node.output(1).type = DataType::float64;
  }

  /// Minimises p'Qp over the probabilities p, one at a time. `slopes` is Qp.
  void minimise(const double* matrix, std::span<double> p, std::span<double> slopes) const {
    constexpr int most_passes = 100;
    const double tolerance = 0.005 / static_cast<double>(classes);
    std::ranges::fill(p, 1 / static_cast<double>(classes));
    for (int pass = 0; pass < most_passes; ++pass) {
      checkpoint(classes * classes);
      for (int64_t i = 0; i < classes; ++i)
        slopes[i] = std::inner_product(p.begin(), p.end(), matrix + i * classes, 0.0);
      double level = std::inner_product(p.begin(), p.end(), slopes.begin(), 0.0);
      if (std::ranges::none_of(slopes, [&](double slope) { return std::fabs(slope - level) >= tolerance; }))
        return;
      for (int64_t i = 0; i < classes; ++i) {
        const double* const row = matrix + i * classes;
        const double step = (level - slopes[i]) / row[i], total = 1 + step;
        level = (level + step * (step * row[i] + 2 * slopes[i])) / (total * total);
        p[i] += step;
        for (int64_t j = 0; j < classes; ++j) {
          slopes[j] = (slopes[j] + step * row[j]) / total;
          p[j] /= total;
        }
      }
    }
  }

  void compute(const Arguments& node) const override {
    auto* const matrix = node.output(1).as<double>();
    const std::span p(matrix + classes * classes, classes), slopes(p.data() + classes, classes);
    for (int64_t row = 0; row < node.output().shape[0]; ++row) {
      std::fill_n(matrix, classes * classes, 0);
      bool has_nan = false;
      for_each_pair(node.input(0), row, [&](int64_t first, int64_t second, double given) {
        const double wins = std::clamp(given, 1e-7, 1 - 1e-7), loses = 1 - wins;
        has_nan = has_nan || std::isnan(given);
        matrix[first * classes + first] += loses * loses;
        matrix[second * classes + second] += wins * wins;
        matrix[first * classes + second] = matrix[second * classes + first] = -wins * loses;
      });
      minimise(matrix, p, slopes);
      std::ranges::transform(p, node.output().as<float>() + row * classes,
                             [&](double value) { return has_nan ? NAN : static_cast<float>(value); });
    }
  }
};

}  // namespace

OpPtr make_pair_votes(int64_t classes) { return make_op(PairVotes(classes)); }
OpPtr make_pair_coupling(int64_t classes) { return make_op(PairCoupling(classes)); }

}  // namespace plait
