// A small ONNX model under construction, with a seeded random tensor for each input, and the check that a
// device runs it as the CPU does.
#pragma once

#include <functional>
#include <plait/plait.hpp>
#include <random>

namespace plait::test {

using List = std::vector<int64_t>;
using Names = std::vector<std::string>;
using Settings = std::vector<std::pair<std::string, std::variant<int64_t, List, std::string>>>;

class Net {
 public:
  explicit Net(unsigned seed = 1) : random_(seed) {}

  /// Floats are uniform within the bound; integers from 0 to 255.
  Tensor random(const List& shape, DataType type = DataType::float32, float bound = 2);

  /// Each returns the name of its value. The model declares only the rank of an input.
  std::string input(const Tensor& fed);
  std::string input(const List& shape, DataType type = DataType::float32) {
    return input(random(shape, type));
  }
  std::string constant(const Tensor& elements);
  std::string constant(const List& shape) { return constant(random(shape)); }
  /// So scaled that a layer's results are about as large as its inputs.
  std::string weights(const List& shape);
  std::string list(const List& values);
  /// A node is named for its operator and position, as in "Conv0", and so is its result.
  std::string op(const std::string& type, const Names& inputs, const Settings& settings = {});
  /// The last node's result is an output without this.
  void output(const std::string& name) { outputs_.push_back(name); }

  /// The nodes and shapes, for the message of a failure.
  const std::string& text() const { return text_; }
  Model load(const LoadOptions& options) const;
  Outputs run(const Model& model) const;

 private:
  std::mt19937 random_;
  std::string graph_, last_, text_;
  std::vector<std::pair<std::string, Tensor>> inputs_;
  Names outputs_;
  size_t nodes_ = 0, constants_ = 0;
};

/// Loads with PLAIT_GUARD set, and `strict`.
Model load_guarded(const Net& net, const std::string& device);

/// Floats to 1e-4 of their size plus 1e-5 of the largest one; integers to within `steps`.
void expect_close(const Outputs& found, const Outputs& expected, int steps = 0);

/// Expects every node to run on the device, from two threads at once, with whole canaries and the results of
/// the reference kernels.
void expect_offloaded(const Net& net, const std::string& device, int steps = 0);

/// The same for a net for each of 1 to 33 and 1001 as the width, and as the number of channels, which are the
/// rows of a device that keeps them innermost.
void expect_offloaded_at_every_width(const std::string& device,
                                     const std::function<void(Net&, int64_t channels, int64_t width)>& build,
                                     int steps = 0);

/// The message of the DeviceError that `body` must throw.
std::string device_error(const std::function<void()>& body);

}  // namespace plait::test
