#include "plan/kept/kept_sequences.hpp"

#include <cstring>

#include "base/checked.hpp"

namespace plait {

KeptSequences::KeptSequences(const KeptProgram& program, int64_t capacity)
    : program_(program), capacity_(capacity) {}

void KeptSequences::start(int64_t batch) {
  // Each head fills from its own start, so huge pages would make most of the capacity resident at once.
  const int64_t bytes =
      checked_multiply(program_.caches().token_floats(), capacity_ * int64_t{sizeof(float)});
  while (std::ssize(memory_) < batch) memory_.push_back(Memory::reserved(bytes, false));
  memory_.resize(batch);
}

template <class Visit>
void KeptSequences::for_each_head(const Visit& visit) const {
  const std::vector<CachePart>& parts = program_.caches().parts();
  for (int64_t sample = 0; sample < batch(); ++sample) {
    for (size_t pair = 0; pair < parts.size(); ++pair) {
      for (int64_t head = 0; head < parts[pair].heads; ++head)
        visit(sample, pair, head, memory_[sample].as<float>() + parts[pair].start(head, capacity_));
    }
  }
}

void KeptSequences::copy_from(const KeptSequences& other, int64_t length) {
  start(other.batch());
  other.for_each_head([&](int64_t sample, size_t pair, int64_t head, const float* rows) {
    const CachePart& part = program_.caches().parts()[pair];
    std::copy_n(rows, length * part.size, memory_[sample].as<float>() + part.start(head, capacity_));
  });
}

std::vector<Tensor> KeptSequences::pasts(int64_t length) const {
  const std::vector<CachePart>& parts = program_.caches().parts();
  std::vector<Tensor> tensors;
  tensors.reserve(parts.size());
  for (const CachePart& part : parts)
    tensors.emplace_back(DataType::float32, Shape{batch(), part.heads, length, part.size});
  for_each_head([&](int64_t sample, size_t pair, int64_t head, const float* rows) {
    const int64_t count = length * parts[pair].size;
    std::copy_n(rows, count,
                tensors[pair].values<float>().data() + (sample * parts[pair].heads + head) * count);
  });
  return tensors;
}

TensorView KeptSequences::prepare(int64_t past, int64_t steps) {
  past_ = past;
  length_ = past + steps;
  if (const std::optional<size_t> slot = program_.mask()) {
    mask_ = {program_.whole().values[*slot]->fact.type, {batch(), length_}};
    mask_.data = mask_room_.hold_growing(mask_.bytes(), length_, capacity_);
  }
  return mask_;
}

void KeptSequences::run(std::span<KeptSequences* const> parts, std::span<const Tensor> inputs,
                        std::span<Tensor> outputs, RunContext& context) {
  KeptSequences& first = *parts[0];
  first.samples_.clear();
  for (int64_t i = 0; i < std::ssize(parts); ++i) {
    KeptSequences& part = *parts[i];
    part.run_prologue(inputs, parts.size() > 1 ? std::optional(i) : std::nullopt);
    for (int64_t sample = 0; sample < part.batch(); ++sample) {
      first.samples_.push_back({part.memory_[sample].as<float>(), part.capacity_, part.past_, part.length_,
                                part.prologue_.value().tensors(), sample});
    }
  }
  first.run_trunk(inputs, outputs, context);
}

void KeptSequences::run_prologue(std::span<const Tensor> inputs, std::optional<int64_t> sample) {
  const JoinedCaches& caches = program_.caches();
  prologue_inputs_.clear();
  for (Schedule::Slot slot = 0; slot < inputs.size(); ++slot) {
    TensorView& input = prologue_inputs_.emplace_back(view_of(inputs[slot]));
    if (caches.holds(slot)) {
      const CachePart& part = caches.parts()[caches.pair_of(slot)];
      input = {DataType::float32, {batch(), part.heads, past_, part.size}};
    } else if (slot == program_.mask()) {
      input = mask_;
    } else if (sample && input.rank() > 1 && input.shape[0] != 1) {
      require<InputError>(*sample < input.shape[0],
                          "the input '{}' has {} samples, which is fewer than the states",
                          program_.whole().values[slot]->name, input.shape[0]);
      input.shape[0] = 1;
      input.data = input.as<std::byte>() + *sample * input.bytes();
    }
  }
  Prologue& prologue =
      prologue_ ? *prologue_ : prologue_.emplace(program_.whole(), program_.split().in_prologue);
  // The next run will not be just a token longer than a prompt's, so there is no use in room for that.
  prologue.run(prologue_inputs_, {length_, length_ - past_ == 1 ? capacity_ : length_});
  require<Unfit>(caches.fit(prologue.tensors(), batch(), length_ - past_),
                 "with these shapes the caches cannot stay in place, so the states cannot share a run");
}

void KeptSequences::run_trunk(std::span<const Tensor> inputs, std::span<Tensor> outputs,
                              RunContext& context) {
  // The caller's tensors are let go, however the run ends.
  const auto let_go = [](std::vector<Tensor>* tensors) { tensors->clear(); };
  const std::unique_ptr<std::vector<Tensor>, decltype(let_go)> tensors(&trunk_tensors_);
  for (const size_t position : program_.trunk_inputs()) tensors->push_back(inputs[position]);
  border_.resize(program_.split().border.size());
  for (size_t i = 0; i < border_.size(); ++i) {
    const TensorView& value = prologue_.value().tensors()[program_.split().border[i]];
    if (!border_[i] || Shape(border_[i].shape()) != value.shape) border_[i] = Tensor(value.type, value.shape);
    std::copy_n(value.as<std::byte>(), value.bytes(), static_cast<std::byte*>(border_[i].data()));
    tensors->push_back(border_[i]);
  }
  const size_t input_count = tensors->size();
  for (const size_t position : program_.trunk_outputs()) tensors->push_back(outputs[position]);
  const std::span<Tensor> taken = std::span(*tensors).first(input_count),
                          given = std::span(*tensors).subspan(input_count);

  const KeptCaches caches{.in_rows = samples_, .scratch = &scratch_};
  RunSettings settings = context.settings;
  settings.caches = &caches;
  RunContext inner{settings, context.team, context.arenas};
  program_.trunk().run(taken, given, inner);
  for (size_t i = 0; i < given.size(); ++i) outputs[program_.trunk_outputs()[i]] = std::move(given[i]);
}

}  // namespace plait
