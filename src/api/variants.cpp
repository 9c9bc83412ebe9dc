#include "api/variants.hpp"

#include <algorithm>
#include <mutex>
#include <utility>

#include "api/names.hpp"

namespace plait::detail {
namespace {

bool takes(const Executable& executable, std::span<const Input> given) {
  return executable.inputs.size() == given.size() &&
         std::all_of(given.begin(), given.end(),
                     [&](const Input& input) { return find_name(executable.inputs, input.name) != nullptr; });
}

}  // namespace

Variants::Variants(const Source& source, onnx::ImportOptions import, const onnx::Files& files,
                   LoadOptions options)
    : source_(source), import_(std::move(import)), options_(std::move(options)) {
  for (auto& [name, tensor] : import_.initializers) tensor = tensor ? tensor.clone() : tensor;
  import_.files = onnx::snapshot(files);
  if (auto* bytes = std::get_if<std::span<const std::byte>>(&source_)) {
    bytes_.assign(bytes->begin(), bytes->end());
    *bytes = bytes_;
  }
}

std::shared_ptr<const Executable> Variants::find(std::span<const Input> given) const {
  const std::lock_guard lock(mutex_);
  for (auto* entry = recent_.begin(); entry != recent_.end() && *entry; ++entry) {
    if (!takes(**entry, given)) continue;
    std::rotate(recent_.begin(), entry, entry + 1);
    return recent_.front();
  }
  return nullptr;
}

std::shared_ptr<const Executable> Variants::for_inputs(std::span<const Input> given,
                                                       std::span<const TensorInfo> optional) const {
  if (auto known = find(given)) return known;

  // Threads that miss at once each compile their own: waiting for another's would not survive a fork.
  onnx::ImportOptions import = import_;
  for (const Input& input : given) {
    if (find_name(optional, input.name) != nullptr) import.overridden.emplace_back(input.name);
  }
  onnx::ImportedModel model = import_source(source_, import);
  auto executable = compile(model, Targets(options_));

  std::shared_ptr<const Executable> evicted;  // destroyed after the lock is released
  const std::lock_guard lock(mutex_);
  evicted = std::exchange(recent_.back(), executable);
  std::rotate(recent_.begin(), recent_.end() - 1, recent_.end());
  return executable;
}

}  // namespace plait::detail
