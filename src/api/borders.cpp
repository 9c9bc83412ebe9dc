#include "api/borders.hpp"

#include "api/names.hpp"
#include "device/tensors.hpp"
#include "plan/run/segment.hpp"

namespace plait::detail {
namespace {

bool is_off_the_host(const Input& input) { return device_elements(input.tensor) != nullptr; }

bool lies_on(const Tensor& tensor, const StartedDevice* device) {
  return device != nullptr ? tensor.device() == device->name() : device_elements(tensor) == nullptr;
}

}  // namespace

StartedDevice* home_of(const Executable& model) {
  const Program* program = model.pipeline.single_plan();
  return program != nullptr ? program->device() : nullptr;
}

Borders::Borders(std::span<const Input> inputs, const RunOptions& options) {
  const auto first = std::ranges::find_if(inputs, is_off_the_host);
  if (!options.output_device.empty() || first != inputs.end())
    output_device =
        device_for_tensors(options.output_device.empty() ? first->tensor.device() : options.output_device);
  if (output_device != nullptr || first != inputs.end() || std::ranges::any_of(options.out, is_off_the_host))
    stream = named_once(options.stream);
}

std::vector<Input> Borders::reachable(std::span<const Input> inputs, const Executable& model) const {
  const StartedDevice* home = home_of(model);
  std::vector<Input> result(inputs.begin(), inputs.end());
  for (auto& [name, tensor] : result) {
    const auto position = model.input_positions.find(name);
    if (position == model.input_positions.end()) continue;
    const TensorInfo& wanted = model.inputs[position->second];
    const bool stays = home != nullptr && lies_on(tensor, home) && tensor.type() == wanted.dtype &&
                       (!wanted.shape || wanted.shape->size() == tensor.shape().size()) &&
                       !model.pipeline.single_plan()->only_segment().plans_by(position->second);
    if (!stays) tensor = on_host(tensor, stream);
  }
  return result;
}

void Borders::prepare(const Executable& model, std::span<Tensor> outputs, RunSettings& settings,
                      std::vector<Home>& homes) const {
  const StartedDevice* home = home_of(model);
  for (Tensor& output : outputs) {
    if (!lies_on(output, nullptr) && !lies_on(output, home)) output = {};
  }
  if (home == nullptr) return;
  homes.assign(outputs.size(), output_device == home ? Home::device : Home::host);
  for (size_t i = 0; carried != nullptr && i < homes.size(); ++i) {
    if ((*carried)[i]) homes[i] = Home::state;
  }
  settings.homes = homes;
  settings.stream = stream;
}

void Borders::deliver(const Executable& model, std::span<const Input> given,
                      std::span<Tensor> outputs) const {
  for (size_t i = 0; output_device != nullptr && i < outputs.size(); ++i) {
    Tensor& output = outputs[i];
    const bool is_numbers =
        output && !output.is_sequence() && !output.keys() && output.type() != DataType::string;
    const bool is_taken =
        (carried != nullptr && (*carried)[i]) || find_name(given, model.outputs[i].name) != nullptr;
    if (is_numbers && !is_taken && !lies_on(output, output_device))
      output = copied_to(output_device, output, std::nullopt);
  }
}

}  // namespace plait::detail
