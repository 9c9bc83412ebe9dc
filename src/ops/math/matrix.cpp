// Determinants and identity matrices.
#include <cmath>

#include "base/checkpoint.hpp"
#include "ops/families.hpp"
#include "ops/math/cast.hpp"
#include "ops/support/rules.hpp"
#include "ops/support/walk.hpp"

namespace plait {
namespace {

/// By elimination with partial pivoting, which destroys the matrix.
double determinant(double* matrix, int64_t size) {
  // The exponent is kept apart, since the product may leave double's range on its way to an ordinary value.
  double fraction = 1;
  int64_t exponent = 0;
  for (int64_t column = 0; column < size; ++column) {
    double *const top = matrix + column * size, *const end = matrix + size * size, *pivot = top;
    for (double* row = top; row < end; row += size) {
      if (std::fabs(row[column]) > std::fabs(pivot[column]) || std::isnan(row[column])) pivot = row;
    }
    if (pivot != top) std::swap_ranges(top, top + size, pivot);
    int power = 0;
    fraction = std::frexp(fraction * (pivot == top ? top[column] : -top[column]), &power);
    exponent += power;
    for (double* row = top + size; row < end && top[column] != 0; row += size) {
      checkpoint(size - column);
      const double factor = row[column] / top[column];
      for (int64_t i = column + 1; i < size; ++i) row[i] -= factor * top[i];
    }
  }
  return std::scalbln(fraction, exponent);
}

/// The reader adds a second output that nothing reads: the kernel's workspace.
struct Determinant final : Op {
  std::string_view name() const override { return "Det"; }
  Continuity continuity() const override { return Continuity::sensitive; }

  void infer_types(const Inference& node) const override {
    node.output().type = common_type(node, 0, types::floats);
    node.output(1).type = DataType::float64;
  }

  void infer_shapes(const Inference& node) const override {
    const Fact& x = node.input(0);
    require(x.rank() >= 2 && may_equal(x.dim(-2), x.dim(-1)),
            "the input has shape {}; expected square matrices", x.shape);
    node.output().set_shape(x.shape.slice(0, x.rank() - 2));
    node.output(1).set_shape({x.dim(-1), x.dim(-1)});
  }

  void compute(const Arguments& node) const override {
    const TensorView &y = node.output(), &workspace = node.output(1);
    for (int64_t i = 0; i < y.size(); ++i) {
      load(node.input(0), all_of(workspace).moved(i * workspace.size()), workspace.as<double>());
      write(y, i, determinant(workspace.as<double>(), workspace.shape[0]));
    }
  }
};

struct EyeLike final : Op {
  std::string_view name() const override { return "EyeLike"; }
  Continuity continuity() const override { return Continuity::sensitive; }
  InputUse input_use(size_t /*index*/) const override { return InputUse::shape_only; }

  void infer_types(const Inference& node) const override {
    const DataType given = common_type(node, 0, types::any);
    node.output().type = type != DataType::undefined ? type : given;
  }

  void infer_shapes(const Inference& node) const override {
    require_rank(node.input(0), 2, "the input");
    node.output().set_shape(node.input(0).shape);
  }

  void compute(const Arguments& node) const override {
    const TensorView& y = node.output();
    const int64_t rows = y.shape[0], columns = y.shape[1], shift = std::clamp(diagonal, -rows, columns);
    fill_zero(y, 0, y.size());
    for (int64_t row = std::max<int64_t>(-shift, 0); row < std::min(rows, columns - shift); ++row)
      write(y, row * columns + row + shift, 1.0);
  }

  DataType type = DataType::undefined;
  int64_t diagonal = 0;
};

OpPtr parse_eye_like(Attributes& attributes) {
  EyeLike op;
  op.type = take_type(attributes, "dtype");
  op.diagonal = attributes.take_or("k", op.diagonal);
  return make_op(op);
}

constexpr OpEntry matrix_entries[] = {{"Det", plain<Determinant>, 1, 1, 2}, {"EyeLike", parse_eye_like}};

}  // namespace

extern constinit const OpTable matrix_ops{matrix_entries};

}  // namespace plait
