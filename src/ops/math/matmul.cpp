#include "ops/math/matmul.hpp"

#include "ops/families.hpp"
#include "ops/support/arithmetic.hpp"
#include "ops/support/rules.hpp"
#include "ops/support/walk.hpp"

namespace plait {
namespace {

struct Matrix {
  Line row(int64_t index, int64_t first, int64_t count) const {
    return {offset + index * row_step + first * column_step, column_step, count};
  }
  Line column(int64_t index, int64_t first, int64_t count) const {
    return {offset + first * row_step + index * column_step, row_step, count};
  }

  const TensorView& tensor;
  int64_t offset, row_step, column_step;
};

struct Sizes {
  int64_t rows, depth, columns;
};

// A tile's sums fit the first-level cache, and each value that is loaded serves many of them.
constexpr int64_t tile_rows = 32, tile_columns = 64;

/// Hands the product to `emit(row, first column, sums)`, a piece of a row at a time.
template <class T>
void multiply(const Matrix& a, const Matrix& b, Sizes sizes,
              FunctionRef<void(int64_t, int64_t, std::span<T>)> emit) {
  std::array<std::array<T, tile_columns>, tile_rows> sums;
  std::array<T, tile_rows> left;
  std::array<T, tile_columns> right{};
  for (int64_t column = 0; column < sizes.columns; column += tile_columns) {
    const int64_t columns = std::min(tile_columns, sizes.columns - column);
    for (int64_t row = 0; row < sizes.rows; row += tile_rows) {
      const int64_t rows = std::min(tile_rows, sizes.rows - row);
      for (int64_t i = 0; i < rows; ++i) sums[i].fill(0);
      for (int64_t k = 0; k < sizes.depth; ++k) {
        load(a.tensor, a.column(k, row, rows), left.data());
        load(b.tensor, b.row(k, column, columns), right.data());
        for (int64_t i = 0; i < rows; ++i) {
          for (int64_t j = 0; j < tile_columns; ++j) sums[i][j] = plus(sums[i][j], times(left[i], right[j]));
        }
      }
      for (int64_t i = 0; i < rows; ++i) emit(row + i, column, std::span(sums[i]).first(columns));
    }
  }
}

/// For an integer T, the factor must be whole.
template <class T>
T scaled(T value, float factor) {
  if constexpr (std::is_floating_point_v<T>) return value * factor;
  return times(value, static_cast<T>(static_cast<int64_t>(factor)));
}

bool is_whole(float factor) { return std::trunc(factor) == factor && std::fabs(factor) < 0x1p63F; }

OpPtr parse_gemm(Attributes& attributes) {
  Gemm op;
  op.alpha = attributes.take_or("alpha", op.alpha);
  op.beta = attributes.take_or("beta", op.beta);
  op.transpose_a = attributes.take_or<int64_t>("transA", 0) != 0;
  op.transpose_b = attributes.take_or<int64_t>("transB", 0) != 0;
  return make_op(op);
}

constexpr OpEntry matmul_entries[] = {{"MatMul", plain<MatMul>, 2, 2}, {"Gemm", parse_gemm, 2, 3}};

}  // namespace

extern constinit const OpTable matmul_ops{matmul_entries};

Dims matmul_shape(const Dims& a, const Dims& b) {
  require(!a.empty() && !b.empty(), "cannot multiply {} by {}: a scalar is not a matrix", a, b);
  const size_t a_batch = a.size() - std::min<size_t>(a.size(), 2),
               b_batch = b.size() - std::min<size_t>(b.size(), 2);
  require(may_equal(a.back(), b[b_batch]), "cannot multiply {} by {}: the inner sizes differ", a, b);
  Dims shape = broadcast(a.slice(0, a_batch), b.slice(0, b_batch));
  if (a.size() > 1) shape.push_back(a[a_batch]);
  if (b.size() > 1) shape.push_back(b.back());
  return shape;
}

std::string_view MatMul::name() const { return "MatMul"; }

void MatMul::infer_types(const Inference& node) const {
  node.output().type = common_type(node, 0, types::numbers);
}

void MatMul::infer_shapes(const Inference& node) const {
  node.output().set_shape(matmul_shape(node.input(0).shape, node.input(1).shape));
}

AxisUse MatMul::axis_use(const AxisQuestion& question) const {
  if (question.inputs[0]->rank() < 2 || question.inputs[1]->rank() < 2) return {};
  // The rows are the first factor's, and the columns the second's.
  const size_t from_end = question.output.rank() - question.axis;
  return from_end == (question.index == 0 ? 1 : 2) ? AxisUse::shared() : question.broadcasts();
}

void MatMul::compute(const Arguments& node) const {
  const TensorView &a = node.input(0), &b = node.input(1), &y = node.output();
  Shape left = a.shape, right = b.shape;
  if (left.size() == 1) left.insert(0, 1);
  if (right.size() == 1) right.push_back(1);
  const Sizes sizes{left[left.size() - 2], left.back(), right.back()};
  const Shape batch = y.shape.slice(0, std::max(left.size(), right.size()) - 2);
  const Walk walk(batch, {stretched(left.slice(0, left.size() - 2), batch),
                          stretched(right.slice(0, right.size() - 2), batch)});
  with_wide_type(y.type, [&]<class T>(T) {
    walk.for_each_element([&](int64_t number, const Walk::Offsets& matrices) {
      const Matrix result{y, number * sizes.rows * sizes.columns, sizes.columns, 1};
      multiply<T>({a, matrices[0] * sizes.rows * sizes.depth, sizes.depth, 1},
                  {b, matrices[1] * sizes.depth * sizes.columns, sizes.columns, 1}, sizes,
                  [&](int64_t row, int64_t column, std::span<T> sums) {
                    store(y, result.row(row, column, std::ssize(sums)), sums.data());
                  });
    });
  });
}

std::string_view Gemm::name() const { return "Gemm"; }

void Gemm::infer_types(const Inference& node) const {
  node.output().type = common_type(node, 0, types::numbers);
}

void Gemm::infer_shapes(const Inference& node) const {
  require_rank(node.input(0), 2, "A");
  require_rank(node.input(1), 2, "B");
  Dims a = node.input(0).shape, b = node.input(1).shape;
  if (transpose_a) std::swap(a[0], a[1]);
  if (transpose_b) std::swap(b[0], b[1]);
  node.output().set_shape(matmul_shape(a, b));
  if (node.has(2)) require_broadcasts_to(node.input(2).shape, node.output().shape, "C");
}

void Gemm::compute(const Arguments& node) const {
  const TensorView& y = node.output();
  const auto matrix = [](const TensorView& tensor, bool transposed) {
    return transposed ? Matrix{tensor, 0, 1, tensor.shape[1]} : Matrix{tensor, 0, tensor.shape[1], 1};
  };
  const Sizes sizes{y.shape[0], node.input(0).shape[transpose_a ? 0 : 1], y.shape[1]};
  // As in BLAS, a beta of 0 leaves C unread, even where it holds NaN.
  const bool adds = node.has(2) && beta != 0;
  const Strides steps = adds ? stretched(node.input(2).shape, y.shape) : Strides();
  with_wide_type(is_whole(alpha) && is_whole(beta) ? y.type : DataType::float64, [&]<class T>(T) {
    multiply<T>(
        matrix(node.input(0), transpose_a), matrix(node.input(1), transpose_b), sizes,
        [&](int64_t row, int64_t column, std::span<T> sums) {
          std::array<T, tile_columns> c{};
          if (adds)
            load(node.input(2), {row * steps[0] + column * steps[1], steps[1], std::ssize(sums)}, c.data());
          for (size_t j = 0; j < sums.size(); ++j) {
            sums[j] = scaled(sums[j], alpha);
            if (adds) sums[j] = plus(sums[j], scaled(c[j], beta));
          }
          store(y, matrix(y, false).row(row, column, std::ssize(sums)), sums.data());
        });
  });
}

}  // namespace plait
