// Loads any bytes as a model, with and without optimisation, and runs it on generated inputs under a timeout
// and a memory limit. It may throw plait::Error, and nothing else.
#include <array>
#include <cstdlib>
#include <limits>
#include <plait/error.hpp>
#include <plait/model.hpp>

#include "fuzzer.hpp"

namespace plait {
namespace {

constexpr size_t memory_limit = size_t{8} << 20;
constexpr std::chrono::milliseconds timeout(30);
constexpr double max_input_elements = 1 << 16;

/// The model's own version number chooses its inputs, so that the fuzzer steers them too.
class Feeder {
 public:
  explicit Feeder(int64_t version) : choice_(static_cast<uint64_t>(version)) {}

  Tensor value(const TensorInfo& info) const {
    if (info.optional && choice_ % 2 == 1) return {};
    if (info.key_type != DataType::undefined) {
      const std::vector<Dimension> list{open_size()};
      return Tensor::map(tensor({{}, info.key_type, list}), tensor({{}, info.dtype, list}));
    }
    if (!info.sequence) return tensor(info);
    return Tensor::sequence(info.dtype, std::vector<Tensor>(open_size(), tensor(info)));
  }

 private:
  int64_t open_size() const { return std::array{2, 1, 0, 3, 7, 16, 33, 4}[choice_ % 8]; }
  bool is_extreme() const { return choice_ / 8 % 2 == 1; }

  template <class T>
  void fill(const Tensor& tensor) const {
    using Limits = std::numeric_limits<T>;
    const T extremes[] = {Limits::max(), Limits::lowest(), static_cast<T>(-1), Limits::quiet_NaN(),
                          Limits::infinity()};
    T* const values = static_cast<T*>(tensor.data());
    for (size_t i = 0; i < tensor.size(); ++i) {
      const uint64_t step = i + choice_ / 16, small = (step + 1) % 2 + step % 5 / 4;
      values[i] = is_extreme() ? extremes[step % std::size(extremes)] : static_cast<T>(small);
    }
  }

  Tensor tensor(const TensorInfo& info) const {
    std::vector<int64_t> shape;
    double count = 1;
    for (const Dimension& size : info.shape.value_or(std::vector<Dimension>(2))) {
      const auto* const fixed = std::get_if<int64_t>(&size);
      count *= static_cast<double>(shape.emplace_back(fixed != nullptr ? *fixed : open_size()));
    }
    if (count > max_input_elements) throw LimitError("the input is too large to be worth a run");
    Tensor tensor(info.dtype, shape);
    if (info.dtype == DataType::string) {
      constexpr std::string_view texts[] = {"a", "b", "", "Ab  c,\u00df \u20ac", "1", "-2.5e300", "a b a b"};
      for (size_t i = 0; i < tensor.size(); ++i)
        tensor.values<std::string_view>()[i] = texts[(i + choice_ / 16) % std::size(texts)];
    } else if (info.dtype == DataType::float32) {
      fill<float>(tensor);
    } else if (info.dtype == DataType::float64) {
      fill<double>(tensor);
    } else if (info.dtype == DataType::boolean) {
      fill<bool>(tensor);
    } else if (size_of(info.dtype) == 8) {
      fill<int64_t>(tensor);
    } else if (size_of(info.dtype) == 4) {
      fill<int32_t>(tensor);
    } else if (size_of(info.dtype) == 2) {
      fill<int16_t>(tensor);
    } else {
      fill<int8_t>(tensor);
    }
    return tensor;
  }

  uint64_t choice_;
};

void run(const Model& model) {
  const Feeder feeder(model.info().version);
  std::vector<Input> inputs;
  for (const TensorInfo& input : model.inputs()) inputs.push_back({input.name, feeder.value(input)});
  // Copying an output shows the sanitizer that all of it is there.
  for (const Tensor& output : model.run(inputs, {.timeout = timeout})) output.clone();
}

/// False if it does not load.
bool load_and_run(std::span<const std::byte> bytes, bool optimize) {
  bool loaded = false;
  try {
    const Model model =
        load(bytes,
             {.threads = 1, .optimize = optimize, .data_dir = PLAIT_DATA_DIR, .memory_limit = memory_limit});
    loaded = true;
    model.placement();
    run(model);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a refusal is a right answer
  }
  return loaded;
}

}  // namespace
}  // namespace plait

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto bytes = std::as_bytes(std::span(data, size));
  setenv("PLAIT_SIMD", size % 4 == 0 ? "portable" : "", 1);
  if (plait::load_and_run(bytes, false)) plait::load_and_run(bytes, true);
  return 0;
}
