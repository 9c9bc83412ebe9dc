#include <plait/model.hpp>

#include "api/given_outputs.hpp"
#include "api/loaded_model.hpp"
#include "api/names.hpp"
#include "api/state/state.hpp"

namespace plait {

void Outputs::require_index(size_t index) const {
  require<InputError>(index < size(), "there is no output {}; the run gave {}", index, size());
}

const Tensor& Outputs::operator[](size_t index) const {
  require_index(index);
  return tensors_[index];
}

const Tensor& Outputs::operator[](std::string_view name) const {
  const auto infos = infos_ ? std::span<const TensorInfo>(*infos_) : std::span<const TensorInfo>();
  const TensorInfo* found = detail::find_name(infos, name);
  if (found == nullptr) {
    fail<InputError>("there is no output '{}'; the outputs are {}", name, detail::quoted_names(infos));
  }
  return tensors_[found - infos.data()];
}

const std::string& Outputs::name(size_t index) const {
  require_index(index);
  return (*infos_)[index].name;
}

const std::vector<TensorInfo>& Model::inputs() const { return loaded_->executable->inputs; }
const std::vector<TensorInfo>& Model::optional_inputs() const { return loaded_->optional_inputs; }
const std::vector<TensorInfo>& Model::outputs() const { return *loaded_->outputs; }
const std::map<std::string, std::string>& Model::metadata() const { return loaded_->metadata; }
const ModelInfo& Model::info() const { return loaded_->info; }
std::vector<Placement> Model::placement() const { return loaded_->executable->pipeline.placement(); }

const TensorInfo* Model::find_input(std::string_view name) const {
  const auto& positions = loaded_->executable->input_positions;
  const auto found = positions.find(name);
  return found != positions.end() ? &inputs()[found->second] : detail::find_name(optional_inputs(), name);
}

Outputs Model::run(std::span<const Input> inputs, const RunOptions& options) const {
  detail::require_apart(options.out, inputs);
  if (options.state != nullptr || !options.states.empty())
    return detail::CarriedState::run(*loaded_, inputs, options);
  return loaded_->run(inputs, loaded_->settings(options), {inputs, options}, detail::RunMode::sync,
                      options.out);
}

State Model::state(const StateOptions& options) const {
  return State(std::make_unique<detail::CarriedState>(loaded_, options));
}

Model load(const std::filesystem::path& path, const LoadOptions& options) {
  return Model(std::make_shared<const detail::LoadedModel>(path, options));
}

Model load(std::span<const std::byte> bytes, const LoadOptions& options) {
  return Model(std::make_shared<const detail::LoadedModel>(bytes, options));
}

}  // namespace plait
