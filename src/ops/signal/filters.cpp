// The weights that go with a Fourier transform: windows before it, and mel filters after it.
#include <cmath>
#include <numbers>
#include <utility>

#include "ops/families.hpp"
#include "ops/math/cast.hpp"
#include "ops/support/rules.hpp"
#include "ops/support/walk.hpp"

namespace plait {
namespace {

Dim size_from(const Fact& fact, std::string_view what) {
  const Dim size = integer_scalar(fact, what);
  require(!size.is_constant() || size.value() >= 0, "{} is {}; expected 0 or more", what, size);
  return size.value() >= 0 ? size : Dim::unknown();
}

struct WindowKind {
  std::string_view name;
  std::array<double, 3> cosines;  ///< the weights of cos(0), cos(angle) and cos(2 * angle)
};

constexpr WindowKind window_kinds[] = {{"HannWindow", {0.5, -0.5, 0}},
                                       {"HammingWindow", {0.54, -0.46, 0}},
                                       {"BlackmanWindow", {0.42, -0.5, 0.08}}};

/// Input: its length.
struct CosineWindow final : Op {
  std::string_view name() const override { return kind.name; }
  Continuity continuity() const override { return Continuity::sensitive; }
  InputUse input_use(size_t /*index*/) const override { return InputUse::decides_shape; }

  void infer_types(const Inference& node) const override {
    require_types(node, 0, types::indices);
    node.output().type = type;
  }

  void infer_shapes(const Inference& node) const override {
    node.output().set_shape({size_from(node.input(0), "the size")});
  }

  void compute(const Arguments& node) const override {
    const int64_t length = node.output().size(), period = periodic ? length : length - 1;
    for (int64_t i = 0; 2 * i <= period; ++i) {
      // A symmetric window of one point is its own middle.
      const double turns = period == 0 ? 0.5 : static_cast<double>(i) / static_cast<double>(period);
      const double cosine = std::cos(2 * std::numbers::pi * turns);
      const double weight =
          kind.cosines[0] + kind.cosines[1] * cosine + kind.cosines[2] * (2 * cosine * cosine - 1);
      write(node.output(), i, weight);
      if (period - i < length) write(node.output(), period - i, weight);
    }
  }

  WindowKind kind;
  DataType type = DataType::float32;
  bool periodic = true;
};

/// Inputs: the number of filters, the transform's length, the sample rate, the lowest and highest frequency.
struct MelFilters final : Op {
  std::string_view name() const override { return "MelWeightMatrix"; }
  Continuity continuity() const override { return Continuity::sensitive; }
  InputUse input_use(size_t index) const override {
    return index < 2 ? InputUse::decides_shape : InputUse::elements;
  }

  void infer_types(const Inference& node) const override {
    require_types(node, 0, types::indices, 3);
    require_types(node, 3, types::floats);
    node.output().type = type;
  }

  void infer_shapes(const Inference& node) const override {
    require_scalar(node.input(2), "the sample rate");
    for (const size_t index : {3, 4}) require_scalar(node.input(index), "a frequency");
    const Dim length = size_from(node.input(1), "the transform's length");
    node.output().set_shape({length.is_constant() ? length.value() / 2 + 1 : Dim::unknown(),
                             size_from(node.input(0), "the number of filters")});
  }

  void compute(const Arguments& node) const override {
    const TensorView& y = node.output();
    const auto number = [&](size_t index) { return read<double>(node.input(index)); };
    const double length = number(1), rate = number(2), low = number(3), high = number(4);
    require(rate > 0 && low >= 0 && low <= high && high <= rate && std::isfinite(high),
            "the frequencies {} to {} do not suit a sample rate of {}", low, high, rate);
    const int64_t bins = y.shape[0], filters = y.shape[1];
    const auto mel = [](double hertz) { return 2595 * std::log10(1 + hertz / 700); };
    // ONNX divides the range by the number of corners, so the last one falls short of `high`.
    const double step = (mel(high) - mel(low)) / static_cast<double>(filters + 2);
    const double lowest = mel(low);
    const auto corner = [&](int64_t index) {
      const double hertz = 700 * (std::pow(10, (lowest + static_cast<double>(index) * step) / 2595) - 1);
      return std::floor((length + 1) * hertz / rate);
    };
    fill_zero(y, 0, y.size());
    double peak = corner(0), right = corner(1);
    for (int64_t filter = 0; filter < filters; ++filter) {
      const double left = std::exchange(peak, std::exchange(right, corner(filter + 2)));
      const auto last = static_cast<int64_t>(std::min(right, static_cast<double>(bins - 1)));
      for (auto bin = static_cast<int64_t>(std::clamp(left, 0.0, static_cast<double>(bins))); bin <= last;
           ++bin) {
        const auto at = static_cast<double>(bin);
        double weight = at == peak ? 1 : 0;
        if (at > left && at < peak) weight = (at - left) / (peak - left);
        if (at > peak && at < right) weight = (right - at) / (right - peak);
        write(y, bin * filters + filter, weight);
      }
    }
  }

  DataType type = DataType::float32;
};

template <size_t kind>
OpPtr parse_window(Attributes& attributes) {
  CosineWindow op;
  op.kind = window_kinds[kind];
  if (op.kind.name == "HammingWindow") {
    if (const auto alpha = attributes.take<float>("alpha")) op.kind.cosines[0] = *alpha;
    if (const auto beta = attributes.take<float>("beta")) op.kind.cosines[1] = -*beta;
  }
  op.type = take_type(attributes, "output_datatype", op.type);
  op.periodic = attributes.take_flag("periodic", true);
  return make_op(op);
}

OpPtr parse_mel_filters(Attributes& attributes) {
  MelFilters op;
  op.type = take_type(attributes, "output_datatype", op.type);
  return make_op(op);
}

constexpr OpEntry filter_entries[] = {
    {window_kinds[0].name, parse_window<0>},
    {window_kinds[1].name, parse_window<1>},
    {window_kinds[2].name, parse_window<2>},
    {"MelWeightMatrix", parse_mel_filters, 5, 5},
};

}  // namespace

extern constinit const OpTable filter_ops{filter_entries};

}  // namespace plait
