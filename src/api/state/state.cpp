#include "api/state/state.hpp"

#include <cstring>

#include "api/names.hpp"
#include "device/tensors.hpp"
#include "tensor/view.hpp"

namespace plait {
namespace detail {
namespace {

/// The first `count` tokens along the axis.
Tensor first_tokens(const Tensor& source, size_t axis, int64_t count) {
  Shape shape = source.shape();
  const int64_t held = std::exchange(shape[axis], count);
  Tensor part(source.type(), shape);
  const size_t token_bytes = element_count(shape.slice(axis + 1, shape.size())) * size_of(source.type());
  for (int64_t i = 0; i < element_count(shape.slice(0, axis)); ++i) {
    std::memcpy(static_cast<std::byte*>(part.data()) + i * count * token_bytes,
                static_cast<const std::byte*>(source.data()) + i * held * token_bytes, count * token_bytes);
  }
  return part;
}

std::optional<int64_t> fixed_size(const TensorInfo& info, size_t axis, size_t rank) {
  const auto* size =
      info.shape && info.shape->size() == rank ? std::get_if<int64_t>(&(*info.shape)[axis]) : nullptr;
  return size != nullptr ? std::optional(*size) : std::nullopt;
}

/// Whether each input is known to have the samples along its first axis, or to be one number for them all.
bool knows_batch_axes(const StateLayout& layout) {
  const std::vector<TensorInfo>& inputs = layout.model->executable->inputs;
  const auto is_one = [](const Dimension& size) { return size == Dimension(int64_t{1}); };
  const auto known = std::ranges::count_if(inputs, [&](const TensorInfo& input) {
    return &input == layout.tokens || &input == layout.mask || &input == layout.positions ||
           (input.shape && std::ranges::all_of(*input.shape, is_one));
  });
  return known + layout.pairs.size() == inputs.size();
}

}  // namespace

StateLayout::StateLayout(std::shared_ptr<const LoadedModel> loaded, const StateOptions& options)
    : model(std::move(loaded)),
      pairs(find_pairs(*model->executable, options.carry)),
      capacity(options.capacity) {
  require<InputError>(capacity > 0 && capacity <= INT32_MAX, "the capacity is {}; it must be from 1 to {}",
                      capacity, INT32_MAX);
  const Executable& executable = *model->executable;
  is_carried.resize(executable.outputs.size());
  for (const CarriedPair& pair : pairs) is_carried[pair.output] = true;
  std::vector<TensorInfo> others;
  for (size_t i = 0; i < executable.outputs.size(); ++i) {
    if (!is_carried[i]) others.push_back(executable.outputs[i]);
  }
  returned = std::make_shared<const std::vector<TensorInfo>>(std::move(others));
  if (std::ranges::none_of(pairs, [](const CarriedPair& pair) { return pair.token_axis.has_value(); }))
    return;

  const auto of_rank = [&](std::string_view name, size_t rank) {
    const TensorInfo* info = find_name(executable.inputs, name);
    return info != nullptr && info->shape && info->shape->size() == rank ? info : nullptr;
  };
  tokens = of_rank("input_ids", 2) != nullptr ? of_rank("input_ids", 2) : of_rank("inputs_embeds", 3);
  require<InputError>(
      tokens != nullptr,
      "the model has a cache, but no input 'input_ids' or 'inputs_embeds' whose tokens a state could count");
  mask = of_rank(mask_input, 2);
  positions = of_rank(positions_input, 2);
  branch = of_rank(branch_input, 1);
  caches = plan_caches(executable, pairs);
  kept = executable.kept.get();
  mixes_lengths = caches || (kept != nullptr && kept->mixes_lengths() && knows_batch_axes(*this));
}

std::vector<Tensor> first_tensors(const StateLayout& layout, int64_t batch) {
  const Executable& executable = *layout.model->executable;
  std::vector<Tensor> tensors;
  for (const CarriedPair& pair : layout.pairs) {
    const TensorInfo& input = executable.inputs[pair.input];
    Shape shape(input.shape.value().size());
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      shape[axis] =
          fixed_size(input, axis, shape.size())
              .value_or(fixed_size(executable.outputs[pair.output], axis, shape.size()).value_or(batch));
    }
    if (pair.token_axis) shape[*pair.token_axis] = 0;
    const Tensor& tensor = tensors.emplace_back(input.dtype, shape);
    std::memset(tensor.data(), 0, tensor.bytes());
  }
  return tensors;
}

CarriedState::CarriedState(std::shared_ptr<const LoadedModel> model, const StateOptions& options)
    : layout_(std::make_shared<const StateLayout>(std::move(model), options)) {}

CarriedState::CarriedState(const CarriedState& other) : layout_(other.layout_) {
  const Use use(other);
  length_ = other.length();
  copies_caches_ = other.copies_caches_.load();
  if (length_ == 0) return;
  if (other.sequences_) {
    sequences_ = std::make_unique<KeptSequences>(*layout_->kept, layout_->capacity);
    sequences_->copy_from(*other.sequences_, length_);
  }
  if (layout_->caches) start(std::ssize(other.caches_));
  for (size_t i = 0; i < caches_.size(); ++i) caches_[i].copy_from(other.caches_[i], length_);
  masks_ = other.masks_;
  // No run writes to them.
  tensors_ = other.tensors_;
}

void CarriedState::start(int64_t batch) {
  masks_.assign(batch, {});
  if (!is_in_place()) {
    tensors_ = first_tensors(*layout_, batch);
    return;
  }
  if (!layout_->caches) {
    if (!sequences_) sequences_ = std::make_unique<KeptSequences>(*layout_->kept, layout_->capacity);
    sequences_->start(batch);
    return;
  }
  while (std::ssize(caches_) < batch) caches_.emplace_back(*layout_->caches, layout_->capacity);
  while (std::ssize(caches_) > batch) caches_.pop_back();
}

void CarriedState::fall_back_to_copies() {
  tensors_ = sequences_->pasts(length_);
  sequences_.reset();
  copies_caches_ = true;
}

void CarriedState::rewind(int64_t length) {
  const Use use(*this);
  require<InputError>(length >= 0 && length <= length_, "cannot rewind to {}: the state's length is {}",
                      length, length_.load());
  if (length == length_) return;
  std::vector<Tensor> kept;
  for (size_t i = 0; length > 0 && i < tensors_.size(); ++i) {
    const CarriedPair& pair = layout_->pairs[i];
    require<InputError>(pair.token_axis && tensors_[i].shape()[*pair.token_axis] == length_,
                        "'{}' does not hold each token apart, so the state can only be rewound to 0; clone "
                        "it beforehand instead",
                        layout_->model->executable->inputs[pair.input].name);
    kept.push_back(first_tokens(on_host(tensors_[i], std::nullopt), pair.token_axis.value(), length));
  }
  tensors_ = std::move(kept);
  for (TokenMask& mask : masks_) mask.rewind(length);
  length_ = length;
}

}  // namespace detail

State::State(std::unique_ptr<detail::CarriedState> carried) : carried_(std::move(carried)) {}
State::State(State&& other) noexcept = default;
State& State::operator=(State&& other) noexcept = default;
State::~State() = default;

detail::CarriedState& State::carried() const {
  require<InputError>(carried_ != nullptr, "the state has been moved from");
  return *carried_;
}

int64_t State::length() const { return carried().length(); }
bool State::is_in_place() const { return carried().is_in_place(); }
bool State::can_share_runs() const { return carried().can_share_runs(); }
void State::rewind(int64_t length) { carried().rewind(length); }
State State::clone() const { return State(std::make_unique<detail::CarriedState>(carried())); }

}  // namespace plait
