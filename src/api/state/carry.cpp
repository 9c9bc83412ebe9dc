#include "api/state/carry.hpp"

#include <unordered_set>

#include "api/names.hpp"

namespace plait::detail {
namespace {

/// What follows `start` and any "_key_values" in the name; none if it starts otherwise.
std::optional<std::string_view> ending_of(std::string_view name, std::string_view start) {
  if (!name.starts_with(start)) return std::nullopt;
  name.remove_prefix(start.size());
  constexpr std::string_view middle = "_key_values";
  return name.starts_with(middle) ? name.substr(middle.size()) : name;
}

size_t position_of(const std::vector<TensorInfo>& infos, std::string_view name, std::string_view kind) {
  const TensorInfo* found = find_name(infos, name);
  require<InputError>(found != nullptr, "the model has no {0} '{1}' to carry; its {0}s are {2}", kind, name,
                      quoted_names(infos));
  return found - infos.data();
}

}  // namespace

std::vector<CarriedPair> pairs_by_name(const Executable& model) {
  std::unordered_map<std::string_view, size_t> presents;
  for (size_t i = 0; i < model.outputs.size(); ++i) {
    if (const auto ending = ending_of(model.outputs[i].name, "present")) presents.emplace(*ending, i);
  }
  std::vector<CarriedPair> pairs;
  for (size_t i = 0; i < model.inputs.size(); ++i) {
    const TensorInfo& input = model.inputs[i];
    const auto ending = ending_of(input.name, "past");
    // An encoder's keys do not grow, and some exports return nothing for them after the first run.
    if (!ending || !presents.contains(*ending) || ending->find("encoder") != std::string_view::npos) continue;
    CarriedPair& pair = pairs.emplace_back(CarriedPair{i, presents[*ending]});
    const size_t rank = input.shape ? input.shape->size() : 0;
    if (rank >= 3 && !std::holds_alternative<int64_t>((*input.shape)[rank - 2])) pair.token_axis = rank - 2;
  }
  return pairs;
}

std::vector<CarriedPair> find_pairs(const Executable& model,
                                    const std::map<std::string, std::string>& carry) {
  std::vector<CarriedPair> pairs = carry.empty() ? pairs_by_name(model) : std::vector<CarriedPair>();
  for (const auto& [output, input] : carry)
    pairs.push_back(
        {position_of(model.inputs, input, "input"), position_of(model.outputs, output, "output")});
  require<InputError>(
      !pairs.empty(),
      "no input 'past...' has an output 'present...'; say with `carry` which output feeds which input");
  std::unordered_set<size_t> fed;
  for (const CarriedPair& pair : pairs) {
    const TensorInfo &input = model.inputs[pair.input], &output = model.outputs[pair.output];
    require<InputError>(fed.insert(pair.input).second, "two outputs are to feed the input '{}'", input.name);
    require<InputError>(input.dtype == output.dtype && input.shape && !input.sequence && !output.sequence &&
                            !output.optional && input.dtype != DataType::string &&
                            output.key_type == DataType::undefined,
                        "the output '{}' is {}, which a state cannot carry to the input '{}', {}",
                        output.name, to_string(output), input.name, to_string(input));
  }
  return pairs;
}

}  // namespace plait::detail
