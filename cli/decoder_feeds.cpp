// Random inputs do not suit a decoder with a cache: its mask, its positions and the cache's length must
// agree.
#include <algorithm>

#include "feeds.hpp"
#include "text.hpp"

namespace plait::cli {
namespace {

constexpr int64_t usual_total = 128;

bool is_cache(const TensorInfo& input) {
  return input.name.starts_with("past") && input.shape && input.shape->size() >= 3;
}

/// An encoder's keys do not grow.
bool grows(const TensorInfo& cache) { return cache.name.find("encoder") == std::string::npos; }

/// The file may only name the size of a head, which then shows in the matching output.
std::vector<int64_t> cache_shape(const Model& model, const TensorInfo& cache, int64_t batch, int64_t length) {
  std::string ending = cache.name.substr(4);
  if (constexpr std::string_view middle = "_key_values"; ending.starts_with(middle))
    ending.erase(0, middle.size());
  const TensorInfo* present = named(model.outputs(), "present" + ending);
  const size_t rank = cache.shape->size();
  std::vector<int64_t> shape;
  for (size_t axis = 0; axis < rank; ++axis) {
    const auto* size = std::get_if<int64_t>(&(*cache.shape)[axis]);
    const bool is_batch = axis == (rank == 5 ? 1 : 0), is_length = axis == rank - 2;
    if (size == nullptr && !is_batch && !is_length && present != nullptr && present->shape &&
        present->shape->size() == rank)
      size = std::get_if<int64_t>(&(*present->shape)[axis]);
    expect(size != nullptr || is_batch || is_length,
           "the size of axis {} of input '{}' is not known: give its --shape", axis, cache.name);
    shape.push_back(size != nullptr ? *size : is_batch ? batch : length);
  }
  return shape;
}

/// The decoder's first input that has one of these names, or null.
const TensorInfo* any_named(const Model& model, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    if (const TensorInfo* input = named(model.inputs(), name)) return input;
  }
  return nullptr;
}

int64_t size_from_end(const Shapes& shapes, const std::string& name, size_t back, int64_t absent) {
  const auto found = shapes.find(name);
  return found != shapes.end() && found->second.size() >= back
             ? found->second.end()[-static_cast<int64_t>(back)]
             : absent;
}

}  // namespace

const TensorInfo* decoder_tokens(const Model& model) {
  if (std::ranges::none_of(model.inputs(), is_cache)) return nullptr;
  return any_named(model, {"input_ids", "decoder_input_ids", "ids", "tokens", "inputs_embeds"});
}

void add_decoder_feeds(const Model& model, Shapes& shapes, Feeds& feeds) {
  const TensorInfo& tokens = *decoder_tokens(model);
  const size_t width = tokens.name == "inputs_embeds" ? 1 : 0;
  const TensorInfo* const mask = any_named(model, {"decoder_attention_mask", "attention_mask", "mask"});
  const int64_t batch = size_from_end(shapes, tokens.name, 2 + width, 1),
                added = size_from_end(shapes, tokens.name, 1 + width, 1);
  int64_t past =
      std::max<int64_t>(size_from_end(shapes, mask != nullptr ? mask->name : "", 1, usual_total) - added, 0);
  for (const TensorInfo& input : model.inputs()) {
    if (is_cache(input) && grows(input)) past = size_from_end(shapes, input.name, 2, past);
  }
  const auto feed = [&](const TensorInfo* input, const std::vector<int64_t>& shape, const auto& value_at) {
    if (input == nullptr || named(feeds, input->name) != nullptr) return;
    const Tensor tensor(input->dtype, shapes.emplace(input->name, shape).first->second);
    for (size_t i = 0; i < tensor.size(); ++i) set_element(tensor, i, value_at(static_cast<int64_t>(i)));
    feeds.push_back({input->name, tensor});
  };
  const auto position = [&](int64_t i) { return past + i % std::max<int64_t>(added, 1); };
  feed(mask, {batch, past + added}, [](int64_t) { return 1; });
  feed(any_named(model, {"position_ids", "positions"}), {batch, added}, position);
  feed(named(model.inputs(), "cache_position"), {added}, position);
  feed(named(model.inputs(), "use_cache_branch"), {1}, [&](int64_t) { return past > 0; });

  std::vector<int64_t> token_shape{batch, added};
  const int64_t* hidden = width == 1 && tokens.shape && !tokens.shape->empty()
                              ? std::get_if<int64_t>(&tokens.shape->back())
                              : nullptr;
  if (hidden != nullptr) token_shape.push_back(*hidden);
  shapes.emplace(tokens.name, token_shape);
  for (const TensorInfo& input : model.inputs()) {
    if (is_cache(input) && !shapes.contains(input.name))
      shapes[input.name] = cache_shape(model, input, batch, grows(input) ? past : usual_total);
  }
}

}  // namespace plait::cli
