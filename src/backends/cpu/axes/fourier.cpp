// DFT and STFT, which both transform evenly spaced signals, a few at a time.
#include "kernels/signal/fourier.hpp"

#include "backends/cpu/context.hpp"
#include "kernels/loops.hpp"
#include "ops/signal/fourier.hpp"

namespace plait::cpu {
namespace {

/// `in` and `out` are [..., index, part].
struct FourierStep {
  /// The inverse is the transform between two conjugations.
  void load(const Frame& frame, const float* from, kernels::Signals to, int64_t step) const {
    const size_t last = in.rank() - 1;
    const int64_t stride = in.strides[last - 1],
                  given = std::min(in.shape[last - 1], mirrors ? length / 2 + 1 : length);
    const float* const weights = frame.at(window);
    for (int64_t part = 0; part < 2; ++part) {
      double* const values = part == 0 ? to.real : to.imaginary;
      const int64_t count = part < in.shape[last] ? given : 0;
      const float* const source = from + (count > 0 ? part * in.strides[last] : 0);
      const double sign = part == 1 && is_inverse ? -1 : 1;
      for (int64_t k = 0; k < count; ++k)
        values[k * step] = source[k * stride] * (weights != nullptr ? weights[k] : sign);
      for (int64_t k = count; k < length; ++k) values[k * step] = 0;
      for (int64_t k = length / 2 + 1; mirrors && k < length; ++k)
        values[k * step] = sign * values[(length - k) * step];
    }
  }

  void store(kernels::Signals from, int64_t step, float* to) const {
    const size_t last = out.rank() - 1;
    // These two frequencies of a real signal are real. Rounding would give them a sign, and so a phase of pi
    // or -pi.
    if (in.shape.back() == 1) from.imaginary[0] = from.imaginary[length % 2 == 0 ? length / 2 * step : 0] = 0;
    const double scale = is_inverse ? 1 / static_cast<double>(length) : 1;
    for (int64_t part = 0; part < out.shape[last]; ++part) {
      const double* const values = part == 0 ? from.real : from.imaginary;
      const double factor = part == 1 && is_inverse ? -scale : scale;
      for (int64_t k = 0; k < out.shape[last - 1]; ++k)
        to[k * out.strides[last - 1] + part * out.strides[last]] =
            static_cast<float>(values[k * step] * factor);
    }
  }

  void emit(Lowering& lowering) const {
    kernels::LoopNest<2> signals;
    for (size_t axis = 0; axis + 2 < out.rank(); ++axis)
      signals.add(out.shape[axis], {in.strides[axis], out.strides[axis]});
    const kernels::FourierTransform transform(length);
    // A long signal fills the vectors by itself after one pass, and four would leave the cache.
    const int64_t batch = length <= 4096 ? kernels::FourierTransform::batch : 1;
    const Address tables = lowering.temporary(DataType::float64, {transform.table_size()}, {0}).address;
    lowering.reserve_scratch(transform.work_size(batch) * sizeof(double));
    lowering.emit("fourier", 0, [*this, signals, transform, batch, tables](const Frame& frame) {
      transform.fill_tables(frame.at<double>(tables), reinterpret_cast<double*>(frame.parallel.scratch));
      const int64_t total = signals.count();
      kernels::for_runs(frame.parallel, ceil_div(total, batch), 2 * batch * length,
                        [&](int64_t first, int64_t groups, std::byte* scratch) {
                          auto* const work = reinterpret_cast<double*>(scratch);
                          for (int64_t next = first * batch, count = 0;
                               next < std::min(total, (first + groups) * batch); next += count) {
                            count = total - next >= batch ? batch : 1;
                            const kernels::Signals values = transform.input(work, count);
                            for (int64_t i = 0; i < count; ++i)
                              load(frame, frame.at(in.address) + signals.offsets(next + i)[0],
                                   {values.real + i, values.imaginary + i}, count);
                            const kernels::Signals spectra =
                                transform.run(frame.at<double>(tables), work, count);
                            for (int64_t i = 0; i < count; ++i)
                              store({spectra.real + i, spectra.imaginary + i}, count,
                                    frame.at(out.address) + signals.offsets(next + i)[1]);
                          }
                        });
    });
    // The reference kernel's workspace, which nothing reads.
    lowering.alias(1,
                   lowering.temporary(DataType::float64, {}, Order()).broadcast_to(lowering.output_shape(1)));
  }

  Place in, out;
  int64_t length;
  Address window;
  bool is_inverse = false;
  bool mirrors = false;  ///< the input is one side of a real signal's spectrum
};

int64_t known_scalar(const Lowering& lowering, size_t index) {
  return lowering.facts()[index]->known_integers().value()[0];
}

bool lower_dft(Lowering& lowering, const Dft& op) {
  if (element_count(lowering.output_shape()) == 0) return false;
  const Place x = lowering.input(0);
  const size_t axis = resolve_axis(lowering.has(2) ? known_scalar(lowering, 2) : -2, x.rank());
  const Order order = with_innermost(with_innermost(row_major(x.rank()), axis), x.rank() - 1);
  FourierStep{
      .in = x.permuted(order),
      .out = dense_output(lowering).permuted(order),
      .length = lowering.has(1) ? known_scalar(lowering, 1) : op.default_length(x.shape[axis]).value(),
      .is_inverse = op.inverse,
      .mirrors = op.inverse && op.one_sided}
      .emit(lowering);
  return true;
}

bool lower_stft(Lowering& lowering) {
  if (element_count(lowering.output_shape()) == 0) return false;
  Place x = lowering.input(0);
  x.shape.resize(3, 1);
  x.strides.resize(3, 0);
  const Place window = lowering.has(2) ? dense_input(lowering, 2) : Place(), out = dense_output(lowering);
  const int64_t length = lowering.has(2)   ? window.size()
                         : lowering.has(3) ? known_scalar(lowering, 3)
                                           : x.shape[1];
  x.shape[1] = length;
  x.shape.insert(1, out.shape[1]);
  x.strides.insert(1, out.shape[1] > 1 ? known_scalar(lowering, 1) * x.strides[1] : 0);
  FourierStep{x, out, length, window.address}.emit(lowering);
  return true;
}

}  // namespace

KernelPtr compile_fourier(const Node& node, const Context& /*context*/) {
  if (const auto* op = node.op->as<Dft>())
    return make_kernel([op](Lowering& lowering) { return lower_dft(lowering, *op); });
  return node.op->as<Stft>() != nullptr ? make_kernel(&lower_stft) : nullptr;
}

}  // namespace plait::cpu
