// Random tensors. Each run of a node draws from a stream of its own, so runs share no generator and take no
// lock. With a seed the streams are numbered by a counter; without one the system supplies each, so that
// forked workers do not repeat one another.
#include <unistd.h>

#include <atomic>
#include <bit>
#include <cmath>
#include <random>
#include <utility>

#include "ops/families.hpp"
#include "ops/math/cast.hpp"
#include "ops/support/arithmetic.hpp"
#include "ops/support/rules.hpp"
#include "ops/support/walk.hpp"

namespace plait {
namespace {

/// SplitMix64. It also fills the state of a Mersenne twister, for which std::seed_seq would allocate.
struct Mixer {
  using result_type = uint32_t;

  uint64_t next() {
    uint64_t bits = state += 0x9E3779B97F4A7C15;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
    return (bits ^ bits >> 27) * 0x94D049BB133111EB;
  }

  template <class Iterator>
  void generate(Iterator first, Iterator last) {
    for (; first != last; ++first) *first = static_cast<uint32_t>(next() >> 32);
  }

  uint64_t state;
};

struct Stream {
  /// From 0 up to 1, with 53 bits.
  double uniform() {
    if (!twister) return static_cast<double>(static_cast<int64_t>(mixer.next() >> 11)) * 0x1p-53;
    const uint64_t high = (*twister)() >> 5, low = (*twister)() >> 6;
    return static_cast<double>(high << 26 | low) * 0x1p-53;
  }

  /// By Marsaglia's polar method, which makes two at a time.
  double normal() {
    if (const std::optional<double> second = std::exchange(spare, std::nullopt)) return *second;
    while (true) {
      const double x = 2 * uniform() - 1, y = 2 * uniform() - 1, square = x * x + y * y;
      if (square >= 1 || square == 0) continue;
      const double factor = std::sqrt(-2 * std::log(square) / square);
      spare = factor * x;
      return factor * y;
    }
  }

  std::optional<std::mt19937> twister;  ///< only with a seed
  Mixer mixer{};
  std::optional<double> spare;
};

struct RandomOp : Op {
  bool is_pure() const override { return false; }
  Continuity continuity() const override { return Continuity::sensitive; }

  /// The first stream of a whole-number seed is that of numpy's RandomState, which ONNX's tests of Dropout
  /// expect.
  Stream next_stream() const {
    Mixer seeder{};
    if (seed) {
      const uint64_t run = runs->fetch_add(1, std::memory_order_relaxed);
      if (run == 0 && *seed >= 0 && *seed < 0x1p32F && *seed == std::floor(*seed))
        return {std::mt19937(static_cast<uint32_t>(*seed))};
      seeder.state = (uint64_t{std::bit_cast<uint32_t>(*seed)} << 32) + run;
      return {std::mt19937(seeder)};
    }
    require<DeviceError>(getentropy(&seeder.state, sizeof seeder.state) == 0,
                         "the system gives no random seed");
    return {.mixer = seeder};
  }

  std::optional<float> seed;
  DataType type = DataType::undefined;  ///< of the result, unless it follows the input
  std::shared_ptr<std::atomic<uint64_t>> runs = std::make_shared<std::atomic<uint64_t>>(0);
};

/// The shape is that of the input, if there is one.
struct RandomFill final : RandomOp {
  std::string_view name() const override {
    if (shape) return is_normal ? "RandomNormal" : "RandomUniform";
    return is_normal ? "RandomNormalLike" : "RandomUniformLike";
  }
  InputUse input_use(size_t /*index*/) const override { return InputUse::shape_only; }

  void infer_types(const Inference& node) const override {
    require_types(node, 0, types::any);
    const DataType result = node.output().type = type != DataType::undefined ? type : node.input(0).type;
    require(is_floating(result), "the result would have type {}; expected a floating-point type", result);
  }

  void infer_shapes(const Inference& node) const override {
    node.output().set_shape(shape ? to_dims(*shape) : node.input(0).shape);
  }

  void compute(const Arguments& node) const override {
    const TensorView& y = node.output();
    Stream stream = next_stream();
    WideBlock<double> values;
    for (int64_t first = 0; first < y.size(); first += block_size) {
      const Line part = all_of(y).block(first);
      for (int64_t i = 0; i < part.count; ++i)
        values[i] = offset + spread * (is_normal ? stream.normal() : stream.uniform());
      store(y, part, values.data());
    }
  }

  std::optional<Shape> shape;
  bool is_normal = false;
  double offset = 0, spread = 1;
};

/// Input: probabilities.
struct Bernoulli final : RandomOp {
  std::string_view name() const override { return "Bernoulli"; }

  void infer_types(const Inference& node) const override {
    const DataType given = common_type(node, 0, types::floats);
    node.output().type = type != DataType::undefined ? type : given;
  }

  void infer_shapes(const Inference& node) const override { node.output().set_shape(node.input(0).shape); }

  void compute(const Arguments& node) const override {
    Stream stream = next_stream();
    map_values<double>(node.input(0), node.output(), all_of(node.output()),
                       [&](double probability) { return stream.uniform() < probability ? 1.0 : 0.0; });
  }
};

/// Input: unnormalised log-probabilities [batch, classes]. The reader adds a second output that nothing
/// reads: the kernel's workspace.
struct Multinomial final : RandomOp {
  std::string_view name() const override { return "Multinomial"; }

  void infer_types(const Inference& node) const override {
    require_types(node, 0, types::floats);
    require(is_index(type), "attribute 'dtype' is {}; expected int32 or int64", type);
    node.output().type = type;
    node.output(1).type = DataType::float64;
  }

  void infer_shapes(const Inference& node) const override {
    require_rank(node.input(0), 2, "the input");
    node.output().set_shape({node.input(0).shape[0], samples});
    node.output(1).set_shape({node.input(0).shape[1]});
  }

  void compute(const Arguments& node) const override {
    const TensorView& y = node.output();
    const std::span<double> sums(node.output(1).as<double>(), node.output(1).size());
    Stream stream = next_stream();
    for (int64_t row = 0; row < y.shape[0]; ++row) {
      load(node.input(0), {row * std::ssize(sums), 1, std::ssize(sums)}, sums.data());
      double peak = -HUGE_VAL, total = 0;
      for (const double score : sums) peak = larger(peak, score);
      require(std::isfinite(peak), "the largest score of row {} is {}, so it has no distribution", row, peak);
      for (double& sum : sums) sum = total += std::exp(sum - peak);
      for (int64_t i = 0; i < samples; ++i) {
        // From above 0 up to the total, so that a class of probability 0 is never the first to reach it.
        const auto chosen = std::lower_bound(sums.begin(), sums.end(), (1 - stream.uniform()) * total);
        write<int64_t>(y, row * samples + i, chosen - sums.begin());
      }
    }
  }

  int64_t samples = 1;
};

template <class T>
T parse_random(Attributes& attributes, DataType default_type) {
  T op;
  op.seed = attributes.take<float>("seed");
  op.type = take_type(attributes, "dtype", default_type);
  return op;
}

template <bool is_normal, bool has_input>
OpPtr parse_fill(Attributes& attributes) {
  auto op = parse_random<RandomFill>(attributes, has_input ? DataType::undefined : DataType::float32);
  op.is_normal = is_normal;
  op.offset = attributes.take_or(is_normal ? "mean" : "low", 0.0F);
  op.spread = is_normal ? attributes.take_or("scale", 1.0F) : attributes.take_or("high", 1.0F) - op.offset;
  if (!has_input) {
    require(attributes.has("shape"), "the required attribute 'shape' is missing");
    const Shape& shape = op.shape.emplace(attributes.take_axes("shape"));
    require(std::all_of(shape.begin(), shape.end(), [](int64_t size) { return size >= 0; }),
            "attribute 'shape' is {}, which has a negative size", shape);
  }
  return make_op(op);
}

OpPtr parse_bernoulli(Attributes& attributes) {
  return make_op(parse_random<Bernoulli>(attributes, DataType::undefined));
}

OpPtr parse_multinomial(Attributes& attributes) {
  auto op = parse_random<Multinomial>(attributes, DataType::int32);
  op.samples = attributes.take_or("sample_size", op.samples);
  require(op.samples >= 0, "attribute 'sample_size' is {}; expected 0 or more", op.samples);
  return make_op(op);
}

constexpr OpEntry random_entries[] = {
    {"RandomUniform", parse_fill<false, false>, 0, 0},
    {"RandomUniformLike", parse_fill<false, true>},
    {"RandomNormal", parse_fill<true, false>, 0, 0},
    {"RandomNormalLike", parse_fill<true, true>},
    {"Bernoulli", parse_bernoulli},
    {"Multinomial", parse_multinomial, 1, 1, 2},
};

}  // namespace

extern constinit const OpTable random_ops{random_entries};

}  // namespace plait
