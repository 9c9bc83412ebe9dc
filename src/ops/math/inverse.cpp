// com.microsoft's Inverse of square matrices.
#include <cmath>

#include "base/checkpoint.hpp"
#include "ops/families.hpp"
#include "ops/support/rules.hpp"
#include "ops/support/walk.hpp"

namespace plait {
namespace {

/// Gauss-Jordan elimination with partial pivoting, on rows that hold a matrix and then the identity. A
/// singular matrix leaves infinities or NaN.
void eliminate(double* rows, int64_t size) {
  const int64_t width = 2 * size;
  double* const end = rows + size * width;
  for (int64_t column = 0; column < size; ++column) {
    double *const top = rows + column * width, *pivot = top;
    for (double* row = top; row < end; row += width) {
      if (std::fabs(row[column]) > std::fabs(pivot[column])) pivot = row;
    }
    if (pivot != top) std::swap_ranges(top, top + width, pivot);
    const double divisor = top[column];
    for (int64_t i = column; i < width; ++i) top[i] /= divisor;
    for (double* row = rows; row < end; row += width) {
      checkpoint(width);
      const double factor = row[column];
      for (int64_t i = column; row != top && i < width; ++i) row[i] -= factor * top[i];
    }
  }
}

/// The reader adds a second output that nothing reads: the kernel's workspace.
struct Inverse final : Op {
  std::string_view name() const override { return "Inverse"; }
  Continuity continuity() const override { return Continuity::sensitive; }

  void infer_types(const Inference& node) const override {
    node.output().type = common_type(node, 0, types::floats);
    node.output(1).type = DataType::float64;
  }

  void infer_shapes(const Inference& node) const override {
    const Fact& x = node.input(0);
    require(x.rank() >= 2 && may_equal(x.dim(-2), x.dim(-1)),
            "the input has shape {}; expected square matrices", x.shape);
    node.output().set_shape(x.shape);
    node.output(1).set_shape({x.dim(-1), 2, x.dim(-1)});
  }

  void compute(const Arguments& node) const override {
    const TensorView &y = node.output(), &workspace = node.output(1);
    const int64_t size = workspace.shape[0];
    auto* const rows = workspace.as<double>();
    for (int64_t first = 0; first < y.size(); first += size * size) {
      fill_zero(workspace, 0, workspace.size());
      for (int64_t row = 0; row < size; ++row) {
        load(node.input(0), {first + row * size, 1, size}, rows + 2 * row * size);
        rows[(2 * row + 1) * size + row] = 1;
      }
      eliminate(rows, size);
      for (int64_t row = 0; row < size; ++row)
        store(y, {first + row * size, 1, size}, rows + (2 * row + 1) * size);
    }
  }
};

constexpr OpEntry inverse_entries[] = {{"Inverse", plain<Inverse>, 1, 1, 2}};

}  // namespace

extern constinit const OpTable inverse_ops{inverse_entries, microsoft_domain};

}  // namespace plait
