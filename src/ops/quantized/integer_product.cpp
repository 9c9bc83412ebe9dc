#include "ops/quantized/integer_product.hpp"

#include "ops/families.hpp"
#include "ops/math/matmul.hpp"
#include "ops/quantized/quantize.hpp"
#include "ops/support/rules.hpp"
#include "ops/support/walk.hpp"

namespace plait {
namespace {

constexpr Types bytes{"int8 or uint8", {DataType::int8, DataType::uint8}};
constexpr Types only_int32{"int32", {DataType::int32}};

/// Where either form of the operators has each input.
struct Form {
  static constexpr size_t absent = SIZE_MAX;

  size_t weights, x_zero, weight_zero;
  size_t x_scale = absent, weight_scale = absent, y_scale = absent, y_zero = absent, bias = absent;
};

constexpr Form integer_form{IntegerInput::weights, IntegerInput::x_zero, IntegerInput::weight_zero};
constexpr Form qlinear_form{QLinearInput::weights, QLinearInput::x_zero,       QLinearInput::weight_zero,
                            QLinearInput::x_scale, QLinearInput::weight_scale, QLinearInput::y_scale,
                            QLinearInput::y_zero,  QLinearInput::bias};

void infer_product_types(const Inference& node, const Form& form) {
  for (const size_t index : {size_t{0}, form.weights, form.y_zero}) require_types(node, index, bytes, 1);
  for (const size_t index : {form.x_scale, form.weight_scale, form.y_scale})
    require_types(node, index, types::floats, 1);
  require_types(node, form.bias, only_int32, 1);
  if (node.has(form.x_zero)) require_type_of(node, form.x_zero, 0);
  if (node.has(form.weight_zero)) require_type_of(node, form.weight_zero, form.weights);
  node.output().type = node.has(form.y_zero) ? node.input(form.y_zero).type : DataType::int32;
}

/// Calls `check(shape, its name)` for those that are present.
template <class Check>
void check_product_parameters(const Inference& node, size_t scale, size_t zero, std::string_view whose,
                              const Check& check) {
  for (const size_t index : {scale, zero}) {
    if (!node.has(index) || may_equal(product(node.input(index).shape), 1)) continue;
    check(node.input(index).shape,
          fmt::format("the {} of {}", index == scale ? "scale" : "zero point", whose));
  }
}

[[noreturn]] void refuse_all_but_scalars(const Dims& shape, std::string_view what) {
  fail("{} has shape {}; expected a scalar", what, shape);
}

void infer_matmul_shapes(const Inference& node, const Form& form) {
  const Dims &a = node.input(0).shape, &b = node.input(form.weights).shape;
  node.output().set_shape(matmul_shape(a, b));
  check_product_parameters(
      node, form.x_scale, form.x_zero, "A",
      [&](const Dims& shape, std::string_view what) { require_row_parameter(shape, a, what); });
  check_product_parameters(node, form.weight_scale, form.weight_zero, "B",
                           [&](const Dims& shape, std::string_view what) {
                             Dims columns = b;
                             columns[b.size() - std::min<size_t>(b.size(), 2)] = 1;
                             require_broadcasts_to(shape, columns, what);
                           });
  check_product_parameters(node, form.y_scale, form.y_zero, "the output", refuse_all_but_scalars);
}

void infer_conv_shapes(const Inference& node, const Form& form, const Conv& conv) {
  const Fact* inputs[] = {node.inputs[0], node.inputs[form.weights],
                          node.has(form.bias) ? node.inputs[form.bias] : nullptr};
  conv.infer_shapes({inputs, node.outputs});
  const Dim filters = node.output().shape[1];
  check_product_parameters(node, form.x_scale, form.x_zero, "the input", refuse_all_but_scalars);
  check_product_parameters(node, form.weight_scale, form.weight_zero, "the weights",
                           [&](const Dims& shape, std::string_view what) {
                             require(shape.size() == 1 && may_equal(shape[0], filters),
                                     "{} has shape {}; expected a scalar or [{}]", what, shape, filters);
                           });
  check_product_parameters(node, form.y_scale, form.y_zero, "the output", refuse_all_but_scalars);
}

/// A scale, zero point or bias, as it broadcasts over some shape. An omitted one is 0 everywhere.
class Parameter {
 public:
  Parameter(const Arguments& node, size_t input, const Shape& target, bool is_by_row = false)
      : tensor_(node.has(input) ? &node.input(input) : nullptr), strides_(target.size(), 0) {
    if (tensor_ != nullptr && tensor_->size() != 1)
      strides_ = stretched(is_by_row ? row_parameter_shape(tensor_->shape) : tensor_->shape, target);
  }

  template <class Wide>
  Wide at(const Shape& index) const {
    int64_t offset = 0;
    for (size_t axis = 0; axis < index.size(); ++axis) offset += index[axis] * strides_[axis];
    return tensor_ != nullptr ? read<Wide>(*tensor_, offset) : 0;
  }

 private:
  const TensorView* tensor_;
  Strides strides_;
};

/// What the output holds for each sum.
class Result {
 public:
  Result(const Arguments& node, const Form& form)
      : type_(node.output().type),
        scale_(static_cast<float>(Parameter(node, form.y_scale, {}).at<double>({}))),
        zero_(Parameter(node, form.y_zero, {}).at<int64_t>({})) {}

  int64_t of(int64_t sum, double x_scale, double weight_scale) const {
    const auto wrapped = static_cast<int32_t>(sum);
    if (type_ == DataType::int32) return wrapped;
    const float multiplier = static_cast<float>(x_scale) * static_cast<float>(weight_scale) / scale_;
    return nearest_level(static_cast<float>(wrapped) * multiplier, zero_, type_);
  }

 private:
  DataType type_;
  float scale_;
  int64_t zero_;
};

void compute_matmul(const Arguments& node, const Form& form) {
  const TensorView &a = node.input(0), &b = node.input(form.weights), &y = node.output();
  Shape left = a.shape, right = b.shape;
  if (left.size() == 1) left.insert(0, 1);
  if (right.size() == 1) right.push_back(1);
  const int64_t rows = left[left.size() - 2], depth = left.back(), columns = right.back();
  const Shape batch = y.shape.slice(0, std::max(left.size(), right.size()) - 2);
  Shape shape = batch;
  shape.push_back(rows);
  shape.push_back(columns);
  const Parameter a_zero(node, form.x_zero, shape, true), a_scale(node, form.x_scale, shape, true);
  const Parameter b_zero(node, form.weight_zero, shape), b_scale(node, form.weight_scale, shape);
  const Result result(node, form);

  Shape matrix(batch.size(), 0);
  const Walk walk(batch, {stretched(left.slice(0, left.size() - 2), batch),
                          stretched(right.slice(0, right.size() - 2), batch)});
  walk.for_each_element([&](int64_t number, const Walk::Offsets& matrices) {
    const auto index = [&](int64_t row, int64_t column) {
      Shape whole = matrix;
      whole.push_back(row);
      whole.push_back(column);
      return whole;
    };
    for (int64_t first = 0; first < columns; first += block_size) {
      const int64_t count = std::min(block_size, columns - first);
      WideBlock<int64_t> zeros, values, sums;
      WideBlock<double> scales;
      for (int64_t j = 0; j < count; ++j) {
        zeros[j] = b_zero.at<int64_t>(index(0, first + j));
        scales[j] = b_scale.at<double>(index(0, first + j));
      }
      for (int64_t row = 0; row < rows; ++row) {
        const auto zero = a_zero.at<int64_t>(index(row, 0));
        const auto scale = a_scale.at<double>(index(row, 0));
        sums.fill(0);
        for (int64_t k = 0; k < depth; ++k) {
          const int64_t factor = read<int64_t>(a, (matrices[0] * rows + row) * depth + k) - zero;
          load(b, {(matrices[1] * depth + k) * columns + first, 1, count}, values.data());
          for (int64_t j = 0; j < count; ++j) sums[j] += factor * (values[j] - zeros[j]);
        }
        for (int64_t j = 0; j < count; ++j) sums[j] = result.of(sums[j], scale, scales[j]);
        store(y, {(number * rows + row) * columns + first, 1, count}, sums.data());
      }
    }
    advance(matrix, batch);
  });
}

void compute_conv(const Arguments& node, const Form& form, const Conv& conv) {
  const TensorView &x = node.input(0), &weights = node.input(form.weights), &y = node.output();
  const Shape kernel = weights.shape.slice(2, weights.rank()), image = y.shape.slice(2, y.rank());
  const int64_t filters = y.shape[1], channels = weights.shape[1], taps = element_count(kernel);
  const int64_t input_area = AroundAxis(x.shape, 1).inner, output_area = element_count(image);
  PerAxis<WindowAxis> axes;
  for (size_t axis = 0; axis < kernel.size(); ++axis)
    axes.push_back(conv.window.resolve(axis, x.shape[axis + 2], kernel[axis]));
  // The offset in a channel that a tap reads, or -1 in the padding.
  const auto source = [&](const Shape& position, const Shape& tap) {
    int64_t offset = 0;
    for (size_t i = 0; i < axes.size(); ++i) {
      const int64_t along = position[i] * axes[i].stride - axes[i].pad_begin + tap[i] * axes[i].dilation;
      if (along < 0 || along >= axes[i].input) return int64_t{-1};
      offset = offset * axes[i].input + along;
    }
    return offset;
  };
  const auto x_zero = Parameter(node, form.x_zero, {}).at<int64_t>({});
  const auto x_scale = Parameter(node, form.x_scale, {}).at<double>({});
  const Result result(node, form);

  WideBlock<int64_t> values, factors;
  for (int64_t plane = 0; plane < y.shape[0] * filters; ++plane) {
    const int64_t filter = plane % filters;
    const int64_t first_channel = plane / filters * x.shape[1] + filter / (filters / conv.groups) * channels;
    const auto weight_zero = Parameter(node, form.weight_zero, {filters}).at<int64_t>({filter});
    const auto weight_scale = Parameter(node, form.weight_scale, {filters}).at<double>({filter});
    const auto bias = Parameter(node, form.bias, {filters}).at<int64_t>({filter});
    Shape position(image.size(), 0), tap(kernel.size(), 0);
    for (int64_t pixel = 0; pixel < output_area; ++pixel, advance(position, image)) {
      int64_t sum = bias;
      for (int64_t number = 0; number < taps && channels > 0; ++number, advance(tap, kernel)) {
        const int64_t offset = source(position, tap);
        const Line inputs{first_channel * input_area + offset, input_area, channels};
        const Line line{filter * channels * taps + number, taps, channels};
        for (int64_t first = 0; first < channels && offset >= 0; first += block_size) {
          load(x, inputs.block(first), values.data());
          load(weights, line.block(first), factors.data());
          for (int64_t i = 0; i < line.block(first).count; ++i)
            sum += (values[i] - x_zero) * (factors[i] - weight_zero);
        }
      }
      write(y, plane * output_area + pixel, result.of(sum, x_scale, weight_scale));
    }
  }
}

template <class T>
OpPtr parse_like_conv(Attributes& attributes) {
  const OpPtr conv = find_op(onnx_domain, "Conv")->parse(attributes);
  T op;
  op.conv = *conv->as<Conv>();
  return make_op(op);
}

constexpr OpEntry integer_product_entries[] = {{"MatMulInteger", plain<MatMulInteger>, 2, 4},
                                               {"QLinearMatMul", plain<QLinearMatMul>, 8, 8},
                                               {"ConvInteger", parse_like_conv<ConvInteger>, 2, 4},
                                               {"QLinearConv", parse_like_conv<QLinearConv>, 8, 9}};

}  // namespace

extern constinit const OpTable integer_product_ops{integer_product_entries};

Shape row_parameter_shape(const Shape& shape) { return shape.size() == 1 ? Shape{shape[0], 1} : shape; }

void require_row_parameter(const Dims& parameter, const Dims& factor, std::string_view what) {
  if (may_equal(product(parameter), 1)) return;
  Dims rows = factor;
  rows.back() = 1;
  require_broadcasts_to(parameter.size() == 1 ? Dims{parameter[0], 1} : parameter, rows, what);
}

std::string_view MatMulInteger::name() const { return "MatMulInteger"; }
void MatMulInteger::infer_types(const Inference& node) const { infer_product_types(node, integer_form); }
void MatMulInteger::infer_shapes(const Inference& node) const { infer_matmul_shapes(node, integer_form); }
void MatMulInteger::compute(const Arguments& node) const { compute_matmul(node, integer_form); }

std::string_view QLinearMatMul::name() const { return "QLinearMatMul"; }
void QLinearMatMul::infer_types(const Inference& node) const { infer_product_types(node, qlinear_form); }
void QLinearMatMul::infer_shapes(const Inference& node) const { infer_matmul_shapes(node, qlinear_form); }
void QLinearMatMul::compute(const Arguments& node) const { compute_matmul(node, qlinear_form); }

std::string_view ConvInteger::name() const { return "ConvInteger"; }
void ConvInteger::infer_types(const Inference& node) const { infer_product_types(node, integer_form); }
void ConvInteger::infer_shapes(const Inference& node) const { infer_conv_shapes(node, integer_form, conv); }
void ConvInteger::compute(const Arguments& node) const { compute_conv(node, integer_form, conv); }

std::string_view QLinearConv::name() const { return "QLinearConv"; }
void QLinearConv::infer_types(const Inference& node) const { infer_product_types(node, qlinear_form); }
void QLinearConv::infer_shapes(const Inference& node) const { infer_conv_shapes(node, qlinear_form, conv); }
void QLinearConv::compute(const Arguments& node) const { compute_conv(node, qlinear_form, conv); }

}  // namespace plait
