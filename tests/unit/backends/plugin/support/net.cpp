#include "unit/backends/plugin/support/net.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>
#include <protozero/pbf_writer.hpp>
#include <thread>

namespace plait::test {

using protozero::pbf_writer;
using ::testing::PrintToString;

namespace {

std::string describe(const std::string& name, const Tensor& tensor) {
  return tensor.shape().empty()
             ? ""
             : name + PrintToString(List(tensor.shape().begin(), tensor.shape().end())) + " ";
}

}  // namespace

Tensor Net::random(const List& shape, DataType type, float bound) {
  Tensor tensor(type, shape);
  for (size_t i = 0; i < tensor.size(); ++i) {
    const uint32_t bits = random_();
    if (type == DataType::float32) {
      tensor.values<float>()[i] = bound * (static_cast<float>(bits) * 0x1p-31F - 1);
    } else if (type == DataType::int32) {
      tensor.values<int32_t>()[i] = static_cast<int32_t>(bits % 256);
    } else {
      static_cast<uint8_t*>(tensor.data())[i] = bits % 256;
    }
  }
  return tensor;
}

std::string Net::input(const Tensor& fed) {
  std::string name = "x" + std::to_string(inputs_.size());
  inputs_.emplace_back(name, fed);
  text_ += describe(name, fed);
  pbf_writer graph(graph_);
  pbf_writer value(graph, 11);
  value.add_string(1, name);
  pbf_writer type(value, 2);
  pbf_writer tensor(type, 1);
  tensor.add_int32(1, static_cast<int32_t>(fed.type()));
  std::string shape;
  for (size_t axis = 0; axis < fed.shape().size(); ++axis) pbf_writer(shape).add_message(1, std::string());
  tensor.add_message(2, shape);
  return name;
}

std::string Net::constant(const Tensor& elements) {
  std::string name = "c" + std::to_string(constants_++);
  text_ += describe(name, elements);
  pbf_writer graph(graph_);
  pbf_writer tensor(graph, 5);
  for (const int64_t size : elements.shape()) tensor.add_int64(1, size);
  tensor.add_int32(2, static_cast<int32_t>(elements.type()));
  tensor.add_string(8, name);
  tensor.add_bytes(9, static_cast<const char*>(elements.data()), elements.bytes());
  return name;
}

std::string Net::weights(const List& shape) {
  float depth = 1;
  for (size_t axis = 1; axis < shape.size(); ++axis) depth *= static_cast<float>(shape[axis]);
  return constant(random(shape, DataType::float32, std::sqrt(6 / depth)));
}

std::string Net::list(const List& values) {
  return constant(Tensor::borrow(DataType::int64, List{std::ssize(values)}, values.data()));
}

std::string Net::op(const std::string& type, const Names& inputs, const Settings& settings) {
  last_ = type + std::to_string(nodes_++);
  text_ += last_ + PrintToString(inputs) + " ";
  pbf_writer graph(graph_);
  pbf_writer node(graph, 1);
  for (const std::string& input : inputs) node.add_string(1, input);
  node.add_string(2, last_);
  node.add_string(3, last_);
  node.add_string(4, type);
  for (const auto& [name, setting] : settings) {
    pbf_writer attribute(node, 5);
    attribute.add_string(1, name);
    text_ += name + "=" + std::visit([](const auto& value) { return PrintToString(value); }, setting) + " ";
    constexpr int32_t onnx_types[] = {2, 7, 3};
    attribute.add_int32(20, onnx_types[setting.index()]);
    if (const auto* integer = std::get_if<int64_t>(&setting)) attribute.add_int64(3, *integer);
    if (const auto* text = std::get_if<std::string>(&setting)) attribute.add_string(4, *text);
    if (const auto* list = std::get_if<List>(&setting))
      attribute.add_packed_int64(8, list->begin(), list->end());
  }
  return last_;
}

Model Net::load(const LoadOptions& options) const {
  std::string graph = graph_, bytes;
  Names outputs = outputs_;
  outputs.push_back(last_);
  for (const std::string& name : outputs) {
    pbf_writer writer(graph);
    pbf_writer(writer, 12).add_string(1, name);
  }
  pbf_writer model(bytes);
  model.add_int64(1, 10);
  pbf_writer(model, 8).add_int64(2, 21);
  model.add_message(7, graph);
  return plait::load(std::as_bytes(std::span(bytes)), options);
}

Outputs Net::run(const Model& model) const {
  std::vector<Input> inputs;
  inputs.reserve(inputs_.size());
  for (const auto& [name, tensor] : inputs_) inputs.push_back({name, tensor});
  return model.run(inputs);
}

Model load_guarded(const Net& net, const std::string& device) {
  const struct Guard {
    Guard() { setenv("PLAIT_GUARD", "1", 1); }
    ~Guard() { unsetenv("PLAIT_GUARD"); }
  } guard;
  return net.load({.device = {device}, .strict = true});
}

void expect_close(const Outputs& found, const Outputs& expected, int steps) {
  ASSERT_EQ(found.size(), expected.size());
  for (size_t index = 0; index < found.size(); ++index) {
    const Tensor &ours = found[index], &theirs = expected[index];
    ASSERT_EQ(ours.type(), theirs.type());
    ASSERT_TRUE(std::ranges::equal(ours.shape(), theirs.shape()));
    if (ours.type() == DataType::uint8) {
      for (size_t i = 0; i < ours.size(); ++i)
        ASSERT_NEAR(ours.values<uint8_t>()[i], theirs.values<uint8_t>()[i], steps) << "element " << i;
      continue;
    }
    float largest = 0;
    for (const float value : theirs.values<float>()) largest = std::max(largest, std::abs(value));
    for (size_t i = 0; i < ours.size(); ++i) {
      const float value = theirs.values<float>()[i];
      ASSERT_NEAR(ours.values<float>()[i], value, 1e-4 * std::abs(value) + 1e-5 * largest) << "element " << i;
    }
  }
}

void expect_offloaded(const Net& net, const std::string& device, int steps) {
  SCOPED_TRACE(net.text());
  const Outputs expected = net.run(net.load({.optimize = false}));
  // Under `strict`, a run that would fall back to the CPU fails.
  const Model model = load_guarded(net, device);
  Outputs found[2];
  std::string errors[2];
  const auto run = [&](int thread) {
    try {
      found[thread] = net.run(model);
    } catch (const Error& error) {
      errors[thread] = error.what();
    }
  };
  std::thread other(run, 1);
  run(0);
  other.join();
  for (const int thread : {0, 1}) {
    ASSERT_EQ(errors[thread], "");
    ASSERT_NO_FATAL_FAILURE(expect_close(found[thread], expected, steps));
  }
  ASSERT_FALSE(model.placement().empty());
  for (const Placement& placement : model.placement()) EXPECT_EQ(placement.device, device) << placement.node;
}

void expect_offloaded_at_every_width(const std::string& device,
                                     const std::function<void(Net&, int64_t, int64_t)>& build, int steps) {
  std::vector<std::pair<int64_t, int64_t>> sizes{{1001, 2}, {2, 1001}};
  for (int64_t width = 1; width <= 33; ++width) sizes.emplace_back(34 - width, width);
  for (const auto& [channels, width] : sizes) {
    SCOPED_TRACE(std::to_string(channels) + " channels, width " + std::to_string(width));
    Net net;
    build(net, channels, width);
    ASSERT_NO_FATAL_FAILURE(expect_offloaded(net, device, steps));
  }
}

std::string device_error(const std::function<void()>& body) {
  try {
    body();
  } catch (const DeviceError& error) {
    return error.what();
  }
  ADD_FAILURE() << "no DeviceError was thrown";
  return "";
}

}  // namespace plait::test
