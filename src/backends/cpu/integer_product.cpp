// Products of 8-bit integers: by constant weights, packed once; and of two computed matrices.
#include "ops/quantized/integer_product.hpp"

#include "backends/common/slides.hpp"
#include "backends/cpu/integers.hpp"
#include "kernels/conv/integer_conv.hpp"
#include "kernels/conv/integer_depthwise.hpp"
#include "kernels/conv/integer_winograd.hpp"
#include "kernels/loops.hpp"
#include "kernels/product/integer_product.hpp"

namespace plait::cpu {
namespace {

using kernels::IntegerEpilogue;

template <class T>
const T* data_or_null(const std::vector<T>& values) {
  return values.empty() ? nullptr : values.data();
}

class IntegerKernel final : public Kernel {
 public:
  IntegerKernel(const Node& node, const IntegerFused& op, const Context& context)
      : op_(op),
        machine_(context.machine),
        result_(op.quantization.value_or(Quantization())),
        sum_(op.sum.value_or(Requantize())) {
    const Tensor& weights = node.input(IntegerFused::weights)->fact.constant;
    const Shape shape = weights.shape();
    const std::vector<uint8_t> zeros(op.weight_zeros.begin(), op.weight_zeros.end());
    kernels::ByteMatrices matrices{
        static_cast<const uint8_t*>(weights.data()),
        {.is_signed = weights.type() == DataType::int8, .zeros = zeros.data(), .zero_step = 1}};
    if (const Conv* conv = op.conv()) {
      kernel_ = shape.slice(2, shape.size());
      size_ = {.groups = conv->groups, .channels = shape[1], .filters = shape[0] / conv->groups};
      matrices.taps = matrices.channel_stride = element_count(kernel_);
      matrices.column_stride = size_.channels * matrices.taps;
    } else {
      size_ = {.channels = shape[0], .filters = shape[1]};
      matrices.channel_stride = size_.filters;
      matrices.column_stride = 1;
    }
    matrices.groups = size_.groups;
    matrices.channels = size_.channels;
    matrices.columns = size_.filters;
    if (size_.groups > 1 && size_.channels == 1 && size_.filters == 1 &&
        matrices.taps <= kernels::PairedFilters::most_taps) {
      depthwise_ = {*machine_.simd, matrices, kernel_.back()};
      return;
    }
    const auto allocate = [&](int64_t bytes) -> std::shared_ptr<void> {
      return context.weights.allocate(ceil_div(bytes, sizeof(float)));
    };
    if (op.conv() != nullptr && is_plain_3x3(*op.conv(), kernel_))
      tile_filters_ =
          kernels::TileFilters::pack(machine_, matrices, pixels_of(node.output()->fact), allocate);
    if (!tile_filters_) panels_ = {machine_, matrices, allocate};
  }

  bool has_packed(size_t input) const override { return input == IntegerFused::weights; }

  bool lower(Lowering& lowering) const override {
    const Shape shape =
        Fact{.ranked = true, .shape = op_.core_shape(lowering.facts())}.concrete_shape().value();
    const Order order = op_.conv() != nullptr ? channels_last(shape.size()) : row_major(shape.size());
    const Place x = lowering.input(IntegerFused::x, order, Spacing::rows);
    kernels::ConvSize size = size_;
    if (const Conv* conv = op_.conv()) {
      const Slides slides(conv->window, x.shape, kernel_);
      size.images = x.shape[0];
      size.height = slides.height;
      size.width = slides.width;
    } else {
      size.width.input = size.width.output = x.size() / size.channels;
    }

    Bound bound{.kernel = this, .in = {x, order}, .levels = {x.type == DataType::int8}};
    bind_by_row(lowering, IntegerFused::x_scale, x.shape, bound.levels.scales, bound.levels.scale_step);
    bind_by_row(lowering, IntegerFused::x_zero, x.shape, bound.levels.zeros, bound.levels.zero_step);
    const Finish finish(lowering, op_.floats, shape, order, true);
    bound.target = finish.target();
    if (op_.sum) bound.added = {lowering.input(IntegerFused::added_bytes, order, Spacing::rows), order};
    const auto emit = [&](std::string_view name, const auto& conv) {
      lowering.reserve_scratch(conv.scratch_bytes());
      lowering.emit(name, size.product().flops(), [conv, bound](const Frame& frame) {
        conv.run(frame.parallel, bytes_in(frame, bound.in), bound.epilogue(frame));
      });
    };
    const kernels::Machine machine = machine_.with_threads(lowering.threads());
    if (!depthwise_.empty()) {
      emit("int8.depthwise", kernels::IntegerDepthwise(machine, size, depthwise_));
    } else if (tile_filters_) {
      emit("int8.winograd", kernels::IntegerWinograd(machine, size, *tile_filters_));
    } else {
      emit(op_.conv() != nullptr ? "int8.conv" : "int8.dense", kernels::IntegerConv(machine, size, panels_));
    }
    finish.emit_rest(*machine_.simd);
    return true;
  }

 private:
  /// The operands, as a step keeps them.
  struct Bound {
    IntegerEpilogue epilogue(const Frame& frame) const {
      using Result = IntegerEpilogue::Result;
      const IntegerFused& op = kernel->op_;
      kernels::ByteSum sum = kernel->sum_.sum();
      sum.b = bytes_in(frame, added);
      return {.left = levels.in(frame),
              .rescale = {.divisor = op.divisor,
                          .offsets = data_or_null(op.offsets),
                          .scales = data_or_null(op.scales),
                          .bias = data_or_null(op.bias),
                          .residual = target.residual.in(frame),
                          .activation = target.activation,
                          .levels = kernel->result_.levels()},
              .result = op.quantization ? Result::bytes : Result::words,
              .out = frame.at<std::byte>(target.out.address),
              .out_stride = target.out.stride,
              .table = op.map ? &op.map->table : nullptr,
              .sum = sum};
    }

    const IntegerKernel* kernel;
    RowsAt in, added;
    LevelsAt levels;
    Finish::Target target;
  };

  /// The weights are packed for one algorithm, so an output whose size is not known yet is taken to be large.
  static int64_t pixels_of(const Fact& output) {
    const Dim pixels = product(output.shape.slice(2, output.rank()));
    return pixels.is_constant() ? pixels.value() : INT64_MAX;
  }

  /// An optional input that has one element, or else is laid out as one for each row of x.
  static void bind_by_row(Lowering& lowering, size_t index, Shape rows, Address& address, int64_t& step) {
    if (!lowering.has(index)) return;
    Place place = lowering.input(index);
    step = place.size() == 1 ? 0 : 1;
    if (step != 0) {
      rows.back() = 1;
      const Place given = place.reshaped(row_parameter_shape(place.shape)).value().broadcast_to(rows);
      place = lowering.temporary(given.type, rows, row_major(rows.size()));
      lowering.copy(given, place);
    }
    address = place.address;
  }

  const IntegerFused& op_;
  kernels::Machine machine_;
  FixedLevels result_;
  RequantizeLevels sum_;
  Shape kernel_;
  kernels::ConvSize size_;  // what the weights decide of it
  kernels::BytePanels panels_;
  kernels::PairedFilters depthwise_;
  std::optional<kernels::TileFilters> tile_filters_;
};

/// The operands of a product of computed matrices, each as a stack of matrices of the same leading sizes.
enum Stack : size_t { a, a_scale, a_zero, b, b_scale, b_zero, y, stack_count };

bool lower_computed(Lowering& lowering, const kernels::Machine& machine, bool is_qlinear) {
  constexpr size_t none = SIZE_MAX;
  using Inputs = std::array<size_t, y>;
  const Inputs inputs =
      is_qlinear ? Inputs{QLinearInput::x,       QLinearInput::x_scale,      QLinearInput::x_zero,
                          QLinearInput::weights, QLinearInput::weight_scale, QLinearInput::weight_zero}
                 : Inputs{IntegerInput::x,       none, IntegerInput::x_zero,
                          IntegerInput::weights, none, IntegerInput::weight_zero};
  const auto facts = lowering.facts();
  if (facts[inputs[a]]->rank() < 2 || facts[inputs[b]]->rank() < 2 || facts[inputs[a]]->shape.back().is(0))
    return false;
  const Shape shape = lowering.output_shape();
  const size_t row_axis = shape.size() - 2;

  std::array<Place, stack_count> places;
  for (size_t stack = a; stack < y; ++stack) {
    Place& place = places[stack];
    if (!lowering.has(inputs[stack])) {
      place.strides.resize(shape.size());
      continue;
    }
    const bool is_factor = stack == a || stack == b;
    place = lowering.input(inputs[stack], row_major(facts[inputs[stack]]->rank()),
                           is_factor ? Spacing::rows : Spacing::dense);
    if (!is_factor) {
      const Shape seen = place.size() == 1 ? Shape()
                         : stack < b       ? row_parameter_shape(place.shape)
                                           : place.shape;
      place = place.reshaped(seen).value();
    }
    Shape whole = shape;
    if (is_factor) whole[stack == a ? row_axis + 1 : row_axis] = facts[inputs[a]]->shape.back().value();
    place = place.broadcast_to(whole);
  }
  places[y] = lowering.output(0, row_major(shape.size()), Spacing::rows);

  kernels::LoopNest<stack_count> batch;
  for (size_t axis = 0; axis < row_axis; ++axis) {
    kernels::LoopNest<stack_count>::Offsets strides;
    for (size_t stack = a; stack < stack_count; ++stack) strides[stack] = places[stack].strides[axis];
    batch.add(shape[axis], strides);
  }
  const auto rows_of = [&](Stack stack) {
    return RowsAt(places[stack].address, places[stack].strides[row_axis]);
  };
  const auto levels_of = [&](Stack factor, Stack scale, Stack zero, size_t axis) {
    const auto step = [&](Stack stack) -> int64_t {
      return shape[axis] > 1 && places[stack].strides[axis] != 0 ? 1 : 0;
    };
    return LevelsAt{places[factor].type == DataType::int8, places[scale].address, places[zero].address,
                    step(scale), step(zero)};
  };
  LevelsAt result{places[y].type == DataType::int8};
  if (is_qlinear) {
    result.scales = lowering.input(QLinearInput::y_scale).address;
    result.zeros = lowering.input(QLinearInput::y_zero).address;
  }

  const kernels::ProductSize size{.groups = batch.count(),
                                  .rows = shape[row_axis],
                                  .columns = shape.back(),
                                  .depth = places[a].shape.back()};
  lowering.reserve_scratch(kernels::IntegerMatMul::scratch_bytes());
  lowering.emit(
      "int8.matmul", size.flops(),
      [product = kernels::IntegerMatMul(machine, size), batch, is_qlinear, result, left = rows_of(a),
       right = rows_of(b), out = rows_of(y), left_levels = levels_of(a, a_scale, a_zero, row_axis),
       right_levels = levels_of(b, b_scale, b_zero, row_axis + 1)](const Frame& frame) {
        product.run(frame.parallel, [&](int64_t group) {
          const auto offsets = batch.offsets(group);
          const auto moved = [&](const LevelsAt& at, Stack scale, Stack zero) {
            kernels::Levels levels = at.in(frame);
            levels.scales += offsets[scale];
            levels.zeros += offsets[zero];
            return levels;
          };
          const kernels::Levels columns = moved(right_levels, b_scale, b_zero);
          return kernels::IntegerMatMul::Factors{
              bytes_in(frame, left).at(0, offsets[a]),
              bytes_in(frame, right).at(0, offsets[b]),
              columns,
              {.left = moved(left_levels, a_scale, a_zero),
               .rescale = {.divisor = result.in(frame).scale(),
                           .scales = columns.scales,
                           .scale_step = columns.scale_step,
                           .levels = {.is_signed = result.is_signed, .zeros = result.in(frame).zeros}},
               .result = is_qlinear ? IntegerEpilogue::Result::bytes : IntegerEpilogue::Result::words,
               .out = frame.at<std::byte>(out.address) + offsets[y] * (is_qlinear ? 1 : sizeof(int32_t)),
               .out_stride = out.stride}};
        });
      });
  return true;
}

}  // namespace

KernelPtr compile_integer_product(const Node& node, const Context& context) {
  if (const auto* op = node.op->as<IntegerFused>())
    return std::make_unique<IntegerKernel>(node, *op, context);
  const bool is_qlinear = node.op->as<QLinearMatMul>() != nullptr;
  if (!is_qlinear && node.op->as<MatMulInteger>() == nullptr) return nullptr;
  for (const size_t scale : {QLinearInput::x_scale, QLinearInput::weight_scale, QLinearInput::y_scale}) {
    if (is_qlinear && node.input(scale)->fact.type != DataType::float32) return nullptr;
  }
  return make_kernel([machine = context.machine, is_qlinear](Lowering& lowering) {
    return lower_computed(lowering, machine.with_threads(lowering.threads()), is_qlinear);
  });
}

}  // namespace plait::cpu
