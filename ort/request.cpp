#include "request.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "status.hpp"

namespace plait::ort {
namespace {

bool share_memory(const Tensor& first, const Tensor& second) {
  const auto start = [](const Tensor& tensor) { return reinterpret_cast<uintptr_t>(tensor.data()); };
  return (start(first) < start(second) + second.bytes() && start(second) < start(first) + first.bytes()) ||
         std::ranges::any_of(second.items(), [&](const Tensor& item) { return share_memory(first, item); });
}

std::string summary(const Value& value) {
  if (value.kind() != ValueKind::tensor) return "no tensor";
  const std::vector<int64_t>& shape = value.content->shape;
  return to_string(
      TensorInfo{.dtype = value.content->type, .shape = std::vector<Dimension>(shape.begin(), shape.end())});
}

void require_room(const std::string& name, const Value& result, const Value& target) {
  if (target.kind() != ValueKind::tensor) return;
  expect(summary(result) == summary(target), "the output '{}' is {}, but its buffer is {}", name,
         summary(result), summary(target));
}

void copy_to(const Value& target, const Value& result) {
  const Tensor& numbers = target.content->numbers;
  if (numbers) {
    if (numbers.bytes() > 0) std::memcpy(numbers.data(), result.content->numbers.data(), numbers.bytes());
  } else if (result.content) {
    *target.content = *result.content;
  }
}

}  // namespace

Request::Request(Session session, const RunSettings* settings)
    : session_(std::move(session)), is_terminated_(settings != nullptr ? settings->is_terminated : nullptr) {}

void Request::add_input(std::string_view name, const Value& value) {
  inputs_.push_back({name, to_plait(value)});
}

void Request::add_output(std::string_view name, Value target) {
  wanted_.push_back(session_.position_of(name));
  targets_.push_back(std::move(target));
}

RunOptions Request::prepare() {
  expect(!wanted_.empty(), "no output is asked for");
  // onnxruntime takes an optional that is left out to hold nothing.
  for (const TensorInfo& info : session_.model.inputs()) {
    if (info.optional && std::ranges::count(inputs_, info.name, &Input::name) == 0)
      inputs_.push_back({info.name, {}});
  }
  ProfileFile* const file = session_.profile_file.get();
  return {.cancel = is_terminated_.get(),
          .wanted = wanted_,
          .profile = file != nullptr && file->is_open() ? &file->profile : nullptr};
}

/// A buffer may be an input too, as a decoder's cache is. Such a result is copied after the run.
bool Request::can_write_in_place(size_t index) const {
  const TensorInfo& info = session_.model.outputs()[wanted_[index]];
  if (targets_[index].kind() != ValueKind::tensor || info.optional) return false;
  const Tensor& buffer = targets_[index].content->numbers;
  const auto is_in_the_way = [&](const Input& other) { return share_memory(buffer, other.tensor); };
  return buffer.type() == info.dtype && buffer.type() == targets_[index].content->type &&
         reinterpret_cast<uintptr_t>(buffer.data()) % size_of(info.dtype) == 0 &&
         std::ranges::count(wanted_, wanted_[index]) == 1 && std::ranges::none_of(inputs_, is_in_the_way) &&
         std::ranges::none_of(in_place_, is_in_the_way);
}

std::vector<Value> Request::run() {
  RunOptions options = prepare();
  for (size_t i = 0; i < wanted_.size(); ++i) {
    if (can_write_in_place(i))
      in_place_.push_back({session_.model.outputs()[wanted_[i]].name, targets_[i].content->numbers});
  }
  options.out = in_place_;
  return results(session_.model.run(inputs_, options));
}

void Request::start(std::function<void(const Future&)> on_done) {
  const RunOptions options = prepare();
  // The request may be gone before this returns.
  const Model model = session_.model;
  model.run_async(std::exchange(inputs_, {}), options, std::move(on_done));
}

std::vector<Value> Request::results(const Outputs& outputs) const {
  std::vector<Value> values = targets_;
  std::vector<size_t> to_copy;
  for (size_t i = 0; i < values.size(); ++i) {
    const Tensor& output = outputs[wanted_[i]];
    if (targets_[i].content && output.size() > 0 && output.data() == targets_[i].content->numbers.data())
      continue;
    values[i] = from_plait(output);
    require_room(outputs.name(wanted_[i]), values[i], targets_[i]);
    if (targets_[i].content) to_copy.push_back(i);
  }
  for (const size_t i : to_copy) copy_to(targets_[i], std::exchange(values[i], targets_[i]));
  return values;
}

}  // namespace plait::ort
