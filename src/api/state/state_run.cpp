// A run with a State: feeding what it carries, and keeping what comes back.
#include "api/names.hpp"
#include "api/state/state.hpp"
#include "device/tensors.hpp"
#include "tensor/view.hpp"

namespace plait::detail {
namespace {

/// Of the first of the model's inputs that is fed and has an axis.
int64_t leading_size(const Executable& model, std::span<const Input> inputs) {
  for (const TensorInfo& info : model.inputs) {
    const Input* input = find_name(inputs, info.name);
    if (input != nullptr && !input->tensor.shape().empty()) return input->tensor.shape()[0];
  }
  return 1;
}

/// Makes `kept` an int64 matrix of that shape, unless it is one.
std::span<int64_t> integer_rows(Tensor& kept, int64_t rows, int64_t columns) {
  if (!kept || Shape(kept.shape()) != Shape{rows, columns}) kept = Tensor(DataType::int64, {rows, columns});
  return kept.values<int64_t>();
}

}  // namespace

/// One state has all the samples, or each of several has one.
class CarriedState::Run {
 public:
  Run(const LoadedModel& model, std::span<State* const> states, std::span<const Input> inputs,
      const RunOptions& options)
      : model_(model),
        states_(states),
        inputs_(inputs),
        options_(options),
        borders_(inputs, options),
        layout_(*state(0).layout_),
        room_(state(0).room_) {}

  /// Claims the states from this one on, and runs.
  Outputs claim_and_run(size_t first = 0) {
    if (first == states_.size()) return run();
    const Use use(state(first));
    return claim_and_run(first + 1);
  }

 private:
  CarriedState& state(size_t index) const {
    require<InputError>(states_[index] != nullptr, "state {} is null", index);
    return states_[index]->carried();
  }
  bool is_shared() const { return states_.size() > 1; }
  CarriedState& owner(int64_t sample) const { return state(is_shared() ? sample : 0); }
  const TokenMask& held_mask(int64_t sample) const { return owner(sample).masks_[is_shared() ? 0 : sample]; }
  const TokenMask& next_mask(int64_t sample) const {
    return given_masks_.empty() ? held_mask(sample) : given_masks_[sample];
  }

  void require_own_tensors_left_out() const {
    const Executable& executable = *model_.executable;
    for (const CarriedPair& pair : layout_.pairs) {
      const std::string &input = executable.inputs[pair.input].name,
                        &output = executable.outputs[pair.output].name;
      require<InputError>(find_name(inputs_, input) == nullptr,
                          "the state carries the input '{}', so it is not to be fed", input);
      require<InputError>(find_name(options_.out, output) == nullptr,
                          "the state takes the output '{}', so it cannot be written elsewhere", output);
    }
    for (const TensorInfo& input : model_.optional_inputs) {
      require<InputError>(!(layout_.caches || is_shared()) || find_name(inputs_, input.name) == nullptr,
                          "the optional input '{}' cannot be fed beside a cache that is kept in place",
                          input.name);
    }
  }

  bool feeds_optional_input() const {
    return std::ranges::any_of(model_.optional_inputs, [&](const TensorInfo& input) {
      return find_name(inputs_, input.name) != nullptr;
    });
  }

  void count_tokens() {
    batch_ = leading_size(*model_.executable, inputs_);
    const TensorInfo* info = layout_.tokens;
    if (info == nullptr) return;
    const Input* tokens = find_name(inputs_, info->name);
    if (tokens == nullptr || tokens->tensor.shape().size() != info->shape.value().size() ||
        tokens->tensor.size() == 0)
      fail<InputError>("the input '{}' must be given, as {} and not empty", info->name, to_string(*info));
    batch_ = tokens->tensor.shape()[0];
    steps_ = tokens->tensor.shape()[1];
  }

  void prepare(CarriedState& own) const {
    const StateLayout& layout = *own.layout_;
    require<InputError>(layout.model.get() == &model_, "the state belongs to another model");
    require<InputError>(!is_shared() || own.can_share_runs(),
                        "these states cannot share a run: they must be in place, and only attention may "
                        "depend on their lengths");
    const int64_t batch = is_shared() ? 1 : batch_, length = own.length();
    if (layout.tokens != nullptr) {
      require<InputError>(length == 0 || batch == std::ssize(own.masks_),
                          "the state holds {} samples, but is given {}", own.masks_.size(), batch);
      require<LimitError>(steps_ <= layout.capacity - length,
                          "{} more tokens do not fit a state that holds {} and has a capacity of {}", steps_,
                          length, layout.capacity);
    }
    if (length == 0) own.start(batch);
  }

  void read_mask(const Tensor& given) {
    require<InputError>(!is_shared(), "a run with several states takes no mask; each knows its own");
    const int64_t length = state(0).length();
    const Shape found = given.shape(), expected{batch_, length + steps_};
    require<InputError>(found == expected,
                        "the mask has shape {}; expected {}, for the state's {} tokens and {} new ones",
                        found, expected, length, steps_);
    for (int64_t sample = 0; sample < batch_; ++sample) {
      const int64_t seen = given_masks_.emplace_back(aligned(given), sample).seen(length + steps_),
                    held = held_mask(sample).seen(length);
      // Such a cache holds only the tokens that are seen.
      require<InputError>(!layout_.caches || (length == 0 || seen == held + steps_),
                          "the mask of sample {} shows {} tokens, but the state holds {} and {} are new; "
                          "this model takes padding only behind the first prompt",
                          sample, seen, held, steps_);
    }
  }

  /// For CachedAttention only each row's sum counts, and a KeptProgram takes the mask from its sequences.
  void feed_mask() {
    const int64_t width = layout_.caches ? steps_ : state(0).sequences_ ? 0 : state(0).length() + steps_;
    const Shape shape{batch_, width};
    if (!room_.mask || Shape(room_.mask.shape()) != shape)
      room_.mask = Tensor(layout_.caches ? DataType::int64 : layout_.mask->dtype, shape);
    for (int64_t sample = 0; sample < batch_ && width > 0; ++sample) {
      if (layout_.caches) {
        const std::span<int64_t> row = room_.mask.values<int64_t>().subspan(sample * width, width);
        std::ranges::fill(row, 0);
        row[0] = next_mask(sample).seen(owner(sample).length() + steps_);
      } else {
        next_mask(sample).fill(view_of(room_.mask), sample);
      }
    }
    room_.feeds.push_back({mask_input, room_.mask});
  }

  void prepare_sequences() {
    room_.sequences.clear();
    for (size_t i = 0; i < states_.size() && state(i).sequences_; ++i) {
      room_.sequences.push_back(state(i).sequences_.get());
      const TensorView mask = room_.sequences[i]->prepare(state(i).length(), steps_);
      for (int64_t row = 0; mask && row < mask.shape[0]; ++row)
        next_mask(static_cast<int64_t>(i) + row).fill(mask, row);
    }
  }

  void feed_positions() {
    const std::span<int64_t> rows = integer_rows(room_.positions, batch_, steps_);
    for (int64_t i = 0; i < batch_ * steps_; ++i)
      rows[i] = next_mask(i / steps_).seen(owner(i / steps_).length() + i % steps_);
    room_.feeds.push_back({positions_input, room_.positions});
  }

  void feed() {
    for (const Input& input : inputs_) {
      const bool is_mask = layout_.mask != nullptr && input.name == mask_input;
      is_mask ? read_mask(on_host(input.tensor, borders_.stream)) : room_.feeds.push_back(input);
    }
    if (layout_.mask != nullptr) feed_mask();
    if (layout_.positions != nullptr && find_name(inputs_, positions_input) == nullptr) feed_positions();
    if (layout_.branch != nullptr && find_name(inputs_, branch_input) == nullptr) {
      if (!room_.branch) room_.branch = Tensor(DataType::boolean, {1});
      room_.branch.values<bool>()[0] = state(0).length() > 0;
      room_.feeds.push_back({branch_input, room_.branch});
    }
    const bool is_in_place = state(0).is_in_place();
    if (is_in_place && (room_.empty_pasts.empty() || room_.empty_pasts[0].shape()[0] != batch_))
      room_.empty_pasts = first_tensors(layout_, batch_);
    prepare_sequences();
    if (layout_.caches) {
      room_.samples.clear();
      for (int64_t sample = 0; sample < batch_; ++sample) {
        const int64_t held = owner(sample).length();
        room_.samples.push_back(
            owner(sample).caches_[is_shared() ? 0 : sample].make_room(held, held + steps_));
      }
    }
    const std::vector<Tensor>& carried = is_in_place ? room_.empty_pasts : state(0).tensors_;
    for (size_t i = 0; i < carried.size(); ++i)
      room_.feeds.push_back({model_.executable->inputs[layout_.pairs[i].input].name, carried[i]});
  }

  /// Nothing here throws, so the states change wholly or not at all.
  Outputs keep(Outputs outputs) {
    CarriedState& first = state(0);
    for (size_t i = 0; i < first.tensors_.size(); ++i)
      first.tensors_[i] = outputs.tensors_[layout_.pairs[i].output];
    size_t count = 0;
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!layout_.is_carried[i]) outputs.tensors_[count++] = outputs.tensors_[i];
    }
    outputs.tensors_.resize(count);
    outputs.infos_ = layout_.returned;
    if (!given_masks_.empty()) first.masks_ = std::move(given_masks_);
    for (size_t i = 0; i < states_.size(); ++i) state(i).length_ += steps_;
    return outputs;
  }

  Outputs run() {
    require<InputError>(layout_.model.get() == &model_, "the state belongs to another model");
    require_own_tensors_left_out();
    count_tokens();
    require<InputError>(!is_shared() || batch_ == std::ssize(states_), "there are {} samples for {} states",
                        batch_, states_.size());
    for (size_t i = 0; i < states_.size(); ++i) prepare(state(i));
    if (!state(0).sequences_ || is_shared()) return feed_and_run();
    // An optional input makes another program of the graph.
    if (!feeds_optional_input()) {
      try {
        return feed_and_run();
      } catch (const Unfit&) {
        given_masks_.clear();
      }
    }
    state(0).fall_back_to_copies();
    return feed_and_run();
  }

  Outputs feed_and_run() {
    // The caller's tensors are let go, however the run ends.
    const auto let_go = [](std::vector<Input>* feeds) { feeds->clear(); };
    const std::unique_ptr<std::vector<Input>, decltype(let_go)> feeds(&room_.feeds);
    feed();
    RunSettings settings = model_.settings(options_);
    const KeptCaches caches{layout_.caches ? &*layout_.caches : nullptr, room_.samples};
    if (layout_.caches) settings.caches = &caches;
    settings.sequences = room_.sequences;
    if (home_of(*model_.executable) != nullptr || borders_.output_device != nullptr)
      borders_.carried = &layout_.is_carried;
    return keep(model_.run(*feeds, settings, borders_, RunMode::sync, options_.out));
  }

  const LoadedModel& model_;
  std::span<State* const> states_;
  std::span<const Input> inputs_;
  const RunOptions& options_;
  Borders borders_;
  const StateLayout& layout_;
  Room& room_;
  int64_t batch_ = 1, steps_ = 1;
  std::vector<TokenMask> given_masks_;  // by sample, if the caller gave a mask
};

Outputs CarriedState::run(const LoadedModel& model, std::span<const Input> inputs,
                          const RunOptions& options) {
  constexpr size_t most_states = 256;
  require<InputError>(options.state == nullptr || options.states.empty(),
                      "a run takes `state` or `states`, not both");
  require<InputError>(options.wanted.empty(),
                      "a run with a state computes all outputs; `wanted` must be empty");
  require<LimitError>(options.states.size() <= most_states, "{} states cannot share a run; the limit is {}",
                      options.states.size(), most_states);
  return Run(model, options.states.empty() ? std::span(&options.state, 1) : options.states, inputs, options)
      .claim_and_run();
}

}  // namespace plait::detail
