#include "binding.hpp"

#include <algorithm>

#include "memory.hpp"
#include "request.hpp"
#include "status.hpp"

namespace plait::ort {

void CreateIoBinding(Session& session, Binding*& binding) { binding = new Binding{session}; }
void ClearBoundInputs(Binding* binding) { binding->inputs.clear(); }
void ClearBoundOutputs(Binding* binding) { binding->outputs.clear(); }

void BindInput(Binding& binding, Text name, const Value& value) {
  expect(binding.session.model.find_input(name) != nullptr, "the model has no input '{}'", name);
  binding.inputs[std::string(name)] = value;
}

void BindOutput(Binding& binding, Text name, const Value& target) {
  binding.session.position_of(name);
  const auto known = std::ranges::find(binding.outputs, name, &Binding::Output::name);
  (known != binding.outputs.end() ? *known : binding.outputs.emplace_back()) = {std::string(name), target,
                                                                                target};
}

void BindOutputToDevice(Binding& binding, Text name, const MemoryInfo& memory) {
  require_host(memory);
  BindOutput(binding, name, {});
}

void RunWithBinding(Session& session, const RunSettings* settings, const Binding& binding) {
  Request request(session, settings);
  for (const auto& [name, value] : binding.inputs) request.add_input(name, value);
  for (const Binding::Output& output : binding.outputs) request.add_output(output.name, output.target);
  std::vector<Value> results = request.run();
  for (size_t i = 0; i < results.size(); ++i) binding.outputs[i].result = std::move(results[i]);
}

/// The names lie end to end, without a NUL.
void GetBoundOutputNames(const Binding& binding, Allocator& allocator, char*& text, size_t*& lengths,
                         size_t& count) {
  std::string names;
  Allocated<size_t> sizes = allocate<size_t>(allocator, binding.outputs.size());
  for (count = 0; count < binding.outputs.size(); ++count) {
    names += binding.outputs[count].name;
    sizes.get()[count] = binding.outputs[count].name.size();
  }
  text = count > 0 ? copy_text(allocator, names).release() : nullptr;
  lengths = sizes.release();
}

void GetBoundOutputValues(const Binding& binding, Allocator& allocator, Value**& values, size_t& count) {
  std::vector<std::unique_ptr<Value>> handles;
  handles.reserve(binding.outputs.size());
  for (const Binding::Output& output : binding.outputs)
    handles.push_back(std::make_unique<Value>(output.result));
  values = allocate<Value*>(allocator, handles.size()).release();
  count = 0;
  for (std::unique_ptr<Value>& handle : handles) values[count++] = handle.release();
}

}  // namespace plait::ort
