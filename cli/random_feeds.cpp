#include <map>
#include <random>

#include "feeds.hpp"
#include "text.hpp"

namespace plait::cli {
namespace {

using Sizes = std::vector<int64_t>;

Tensor random_tensor(DataType type, const Sizes& shape, std::mt19937& generator) {
  Tensor tensor(type, shape);
  if (type == DataType::string) {
    for (std::string_view& text : tensor.values<std::string_view>()) text = generator() % 2 == 1 ? "1" : "0";
    return tensor;
  }
  std::normal_distribution<float> normal;
  for (size_t i = 0; i < tensor.size(); ++i) {
    // The first is 1, so that a mask never hides a whole sequence of one token.
    set_element(tensor, i, is_floating(type) ? normal(generator) : i == 0 || generator() % 2 == 1);
  }
  return tensor;
}

// One RGB image of 224x224, or one sequence of 128.
int64_t default_size(size_t axis, size_t rank) {
  if (axis == 0) return 1;
  if (rank != 4) return 128;
  return axis == 1 ? 3 : 224;
}

std::map<std::string, Sizes> requested_shapes(const Model& model, const Options& options) {
  std::map<std::string, Sizes> shapes;
  for (const std::string& argument : options.shapes) {
    const size_t equals = argument.rfind('=');
    if (equals == std::string::npos) {
      const TensorInfo* const tokens = decoder_tokens(model);
      for (const TensorInfo& input : tokens != nullptr ? std::span(tokens, 1) : model.inputs())
        shapes.emplace(input.name, parse_shape(argument, "--shape"));
      continue;
    }
    const std::string name = argument.substr(0, equals);
    const Sizes shape = parse_shape(argument.substr(equals + 1), "--shape");
    // Among several models, it may be meant for another.
    if (options.models.size() == 1 || named(model.inputs(), name))
      shapes[input_named(model, name).name] = shape;
  }
  return shapes;
}

std::map<std::string, int64_t> named_sizes(const Model& model, const std::map<std::string, Sizes>& shapes) {
  std::map<std::string, int64_t> sizes;
  for (const auto& [name, shape] : shapes) {
    const auto& declared = input_named(model, name).shape;
    if (!declared || declared->size() != shape.size()) continue;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (const auto* size_name = std::get_if<std::string>(&(*declared)[axis]))
        sizes[*size_name] = shape[axis];
    }
  }
  return sizes;
}

Sizes choose_shape(const TensorInfo& input, std::map<std::string, int64_t>& sizes) {
  if (!input.shape)
    throw InputError(fmt::format("input '{}' has no known rank: give its --shape", input.name));
  Sizes shape;
  for (const Dimension& size : *input.shape) {
    int64_t chosen = default_size(shape.size(), input.shape->size());
    if (const auto* fixed = std::get_if<int64_t>(&size)) chosen = *fixed;
    if (const auto* name = std::get_if<std::string>(&size))
      chosen = sizes.emplace(*name, chosen).first->second;
    shape.push_back(chosen);
  }
  return shape;
}

}  // namespace

Feeds fill_at_random(const Model& model, const Options& options, Feeds given) {
  std::map<std::string, Sizes> shapes = requested_shapes(model, options);
  for (const auto& [name, tensor] : given) shapes[name].assign(tensor.shape().begin(), tensor.shape().end());
  if (decoder_tokens(model) != nullptr) add_decoder_feeds(model, shapes, given);
  std::map<std::string, int64_t> sizes = named_sizes(model, shapes);
  std::mt19937 generator;
  for (const TensorInfo& input : model.inputs()) {
    if (named(given, input.name) != nullptr) continue;
    const Sizes shape = shapes.contains(input.name) ? shapes[input.name] : choose_shape(input, sizes);
    given.push_back({input.name, random_tensor(input.dtype, shape, generator)});
  }
  return given;
}

Feeds with_other_sizes(const Model& model, const Feeds& feeds, int64_t step) {
  // Long axes shrink, since a model may have a longest sequence.
  constexpr int64_t long_axis = 16;
  Feeds result = feeds;
  bool changed = false;
  std::mt19937 generator;
  for (auto& [name, tensor] : result) {
    const auto& declared = input_named(model, name).shape;
    Sizes shape(tensor.shape().begin(), tensor.shape().end());
    for (size_t axis = shape.size(); axis-- > 0;) {
      if (declared && std::holds_alternative<int64_t>((*declared)[axis])) continue;
      shape[axis] += shape[axis] >= long_axis ? -step : step;
      tensor = random_tensor(tensor.type(), shape, generator);
      changed = true;
      break;
    }
  }
  return changed ? result : Feeds();
}

}  // namespace plait::cli
