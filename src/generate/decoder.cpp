#include "generate/decoder.hpp"

#include <algorithm>

#include "ops/support/elements.hpp"

namespace plait::detail {
namespace {

State empty_state(const Model& model, int64_t context) {
  const auto logits = std::ranges::find(model.outputs(), "logits", &TensorInfo::name);
  require<InputError>(model.find_input("input_ids") != nullptr && logits != model.outputs().end() &&
                          is_floating(logits->dtype),
                      "to generate, a model must take 'input_ids' and give 'logits'");
  const auto is_past = [](const TensorInfo& input) { return input.name.starts_with("past"); };
  require<InputError>(std::ranges::any_of(model.inputs(), is_past),
                      "the model has no key-value cache; export it with one, as optimum's task "
                      "text-generation-with-past does");
  for (const TensorInfo& input : model.inputs()) {
    constexpr std::string_view known[] = {"input_ids", "attention_mask", "position_ids", "use_cache_branch",
                                          "num_logits_to_keep"};
    require<InputError>(is_past(input) || std::ranges::count(known, input.name) > 0,
                        "generation has nothing to feed to the input '{}'", input.name);
  }
  return model.state({.capacity = context});
}

}  // namespace

Decoder::Decoder(Model model, int64_t context)
    : model_(std::move(model)), empty_(empty_state(model_, context)), inputs_{{"input_ids", {}}} {
  if (const TensorInfo* count = model_.find_input("num_logits_to_keep")) {
    const Tensor one(DataType::int64, std::vector<int64_t>(count->shape ? count->shape->size() : 0, 1));
    one.values<int64_t>()[0] = 1;
    inputs_.push_back({"num_logits_to_keep", one});
  }
}

void Decoder::run(std::span<State* const> states, std::span<const int64_t> tokens, RunOptions options) {
  Tensor& ids = inputs_[0].tensor;
  const Shape shape{std::ssize(states), std::ssize(tokens) / std::ssize(states)};
  if (!ids || Shape(ids.shape()) != shape) ids = Tensor(DataType::int64, shape);
  std::ranges::copy(tokens, ids.values<int64_t>().begin());
  options.states = states;
  logits_ = {};
  logits_ = model_.run(inputs_, options)["logits"];
  const Shape found = logits_.shape();
  require<ModelError>(
      found.size() == 3 && found[0] == shape[0] && found[1] > 0 && found[2] > 0 && found[2] <= INT32_MAX,
      "the logits have shape {}, for tokens of shape {}", found, shape);
}

std::span<float> Decoder::logits(int64_t sequence) {
  const int64_t count = logits_.shape()[2], first = ((sequence + 1) * logits_.shape()[1] - 1) * count;
  if (logits_.type() == DataType::float32) return logits_.values<float>().subspan(first, count);
  widened_.clear();
  for_each_value<double>(view_of(logits_), {first, 1, count},
                         [&](double logit) { widened_.push_back(static_cast<float>(logit)); });
  return widened_;
}

}  // namespace plait::detail
