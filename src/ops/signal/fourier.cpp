#include "ops/signal/fourier.hpp"

#include "ops/families.hpp"
#include "ops/signal/fft.hpp"
#include "ops/support/rules.hpp"
#include "ops/support/walk.hpp"

namespace plait {
namespace {

void require_parts(const Fact& signal) {
  const Dim parts = signal.shape.back();
  require(may_equal(parts, 1) || parts.is(2), "the signal has shape {}; expected a last size of 1 or 2",
          signal.shape);
}

void require_real(const Fact& signal) {
  require(may_equal(signal.shape.back(), 1), "a one-sided transform needs a real signal, but it has shape {}",
          signal.shape);
}

/// Checks the length too.
Dims workspace_shape(Dim length) {
  if (!length.is_constant()) return {Dim::unknown(), 2};
  require(length.value() >= 1, "the transform has length {}; expected 1 or more", length);
  return {Fft::workspace_size(length.value()), 2};
}

Dim one_side_of(Dim length) { return length.is_constant() ? length.value() / 2 + 1 : Dim::unknown(); }

/// `line` has the real parts. What it lacks of `length` is 0.
void load_signal(const TensorView& x, Line line, int64_t length, Complex* values) {
  std::fill_n(values, length, Complex{});
  line.count = std::min(line.count, length);
  for (int64_t part = 0; part < x.shape.back(); ++part) {
    Complex* next = values;
    for_each_value<double>(x, line.moved(part), [&](double value) {
      (next++)->*(part == 0 ? &Complex::real : &Complex::imaginary) = value;
    });
  }
}

void store_signal(const TensorView& y, Line line, const Complex* values) {
  WideBlock<double> parts;
  for (int64_t part = 0; part < y.shape.back(); ++part) {
    for (int64_t first = 0; first < line.count; first += block_size) {
      const Line target = line.block(first).moved(part);
      for (int64_t i = 0; i < target.count; ++i)
        parts[i] = part == 0 ? values[first + i].real : values[first + i].imaginary;
      store(y, target, parts.data());
    }
  }
}

OpPtr parse_dft(Attributes& attributes) {
  Dft op;
  op.inverse = attributes.take_flag("inverse");
  op.one_sided = attributes.take_flag("onesided");
  return make_op(op);
}

OpPtr parse_stft(Attributes& attributes) {
  Stft op;
  op.one_sided = attributes.take_flag("onesided", true);
  return make_op(op);
}

constexpr OpEntry fourier_entries[] = {{"DFT", parse_dft, 1, 3, 2}, {"STFT", parse_stft, 2, 4, 2}};

}  // namespace

extern constinit const OpTable fourier_ops{fourier_entries};

std::string_view Dft::name() const { return "DFT"; }

InputUse Dft::input_use(size_t index) const { return shaped_by_later_inputs(index); }

void Dft::infer_types(const Inference& node) const {
  node.output().type = common_type(node, 0, types::floats, 1);
  node.output(1).type = DataType::float64;
  require_types(node, 1, types::indices);
}

void Dft::infer_shapes(const Inference& node) const {
  const Fact& x = node.input(0);
  require_rank_at_least(x, 2, "the signal");
  require_parts(x);
  if (one_sided && !inverse) require_real(x);
  const Dim along = node.has(2) ? integer_scalar(node.input(2), "the axis") : -2;
  Dims shape(x.rank(), Dim::unknown());
  Dim length = Dim::unknown();
  if (along.is_constant()) {
    const size_t axis = resolve_axis(along.value(), x.rank());
    require(axis + 1 < x.rank(), "axis {} holds the real and imaginary parts", along);
    shape = x.shape;
    length = node.has(1) ? integer_scalar(node.input(1), "the length") : default_length(shape[axis]);
    // A symbolic value may be negative, which a size may not.
    if (!length.is_constant() && length.value() < 0) length = Dim::unknown();
    shape[axis] = one_sided && !inverse ? one_side_of(length) : length;
  }
  shape.back() = one_sided && inverse ? 1 : 2;
  node.output(1).set_shape(workspace_shape(length));
  node.output().set_shape(shape);
}

Dim Dft::default_length(Dim size) const { return one_sided && inverse ? (size - 1) * 2 : size; }

void Dft::compute(const Arguments& node) const {
  const TensorView &x = node.input(0), &y = node.output();
  const int64_t axis = node.has(2) ? read<int64_t>(node.input(2)) : -2;
  const AroundAxis in(x.shape, axis), out(y.shape, axis);
  const int64_t length = node.has(1) ? read<int64_t>(node.input(1)) : default_length(in.length).value();
  const Fft fft(length, node.output(1).as<Complex>());
  Complex* const values = fft.values();
  for (int64_t number = 0; number < out.line_count() / y.shape.back(); ++number) {
    load_signal(x, in.line(number * x.shape.back()), length, values);
    if (inverse) {
      // The other side mirrors this one, and the inverse is the transform between two conjugations.
      for (int64_t k = length / 2 + 1; one_sided && k < length; ++k)
        values[k] = values[length - k].conjugate();
      for (int64_t k = 0; k < length; ++k) values[k] = values[k].conjugate();
    }
    fft.transform();
    for (int64_t k = 0; inverse && k < length; ++k)
      values[k] = values[k].conjugate().scaled(1 / static_cast<double>(length));
    store_signal(y, out.line(number * y.shape.back()), values);
  }
}

std::string_view Stft::name() const { return "STFT"; }

InputUse Stft::input_use(size_t index) const {
  return index % 2 == 1 ? InputUse::decides_shape : InputUse::elements;
}

void Stft::infer_types(const Inference& node) const {
  node.output().type = common_type(node, 0, types::floats, 1);
  node.output(1).type = DataType::float64;
  if (node.has(2)) require_type_of(node, 2, 0);
  for (const size_t index : {1, 3}) require_types(node, index, types::indices, 1);
}

void Stft::infer_shapes(const Inference& node) const {
  const Fact& x = node.input(0);
  // PyTorch's TorchScript exporter leaves out a real signal's last axis.
  if (x.rank() != 2) {
    require_rank(x, 3, "the signal");
    require_parts(x);
    if (one_sided) require_real(x);
  }
  const Dim step = integer_scalar(node.input(1), "the step"), samples = x.shape[1];
  require(!step.is_constant() || step.value() >= 1, "the step is {}; expected 1 or more", step);
  Dim length = node.has(3) ? integer_scalar(node.input(3), "the frame's length") : samples;
  if (node.has(2)) {
    const Fact& window = node.input(2);
    require(window.rank() == 1 && (!node.has(3) || may_equal(window.shape[0], length)),
            "the window has shape {}; expected one weight for each sample of a frame", window.shape);
    length = window.shape[0];
  }
  node.output(1).set_shape(workspace_shape(length));
  Dim frames = Dim::unknown();
  if (samples.is_constant() && length.is_constant() && step.is_constant())
    frames = samples.value() < length.value() ? 0 : (samples - length).value() / step.value() + 1;
  if (!length.is_constant()) length = Dim::unknown();
  node.output().set_shape({x.shape[0], frames, one_sided ? one_side_of(length) : length, 2});
}

void Stft::compute(const Arguments& node) const {
  TensorView x = node.input(0);
  x.shape.resize(3, 1);
  const TensorView& y = node.output();
  const int64_t samples = x.shape[1], parts = x.shape[2], frames = y.shape[1], bins = y.shape[2];
  const auto step = read<int64_t>(node.input(1));
  const int64_t length = node.has(2)   ? node.input(2).size()
                         : node.has(3) ? read<int64_t>(node.input(3))
                                       : samples;
  const Fft fft(length, node.output(1).as<Complex>());
  for (int64_t frame = 0; frame < y.shape[0] * frames; ++frame) {
    Complex* next = fft.values();
    load_signal(x, {(frame / frames * samples + frame % frames * step) * parts, parts, length}, length, next);
    if (node.has(2)) {
      for_each_value<double>(node.input(2), {0, 1, length}, [&](double weight) {
        *next = next->scaled(weight);
        ++next;
      });
    }
    fft.transform();
    store_signal(y, {frame * bins * 2, 2, bins}, fft.values());
  }
}

}  // namespace plait
