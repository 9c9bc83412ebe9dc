#include "onnx/import/overrides.hpp"

#include <strings.h>

#include <algorithm>

#include "ops/text/unicode.hpp"

namespace plait::onnx {
namespace {

void fix_size(Declaration& input, size_t axis, std::string_view key, int64_t wanted) {
  Declaration::Size& size = input.shape.value()[axis];
  require<InputError>(wanted >= 0, "the size given for '{}' is {}; it must be 0 or more", key, wanted);
  if (const auto* own = std::get_if<int64_t>(&size)) {
    require<InputError>(*own == wanted, "the size given for '{}' is {}, but axis {} of the input '{}' is {}",
                        key, wanted, axis, input.name, *own);
  }
  size = wanted;
}

}  // namespace

void fix_input_sizes(GraphProto& graph, const ImportOptions& options) {
  for (ValueInfoProto& input : graph.inputs) {
    const auto declared = input.declaration.shape.value_or(std::vector<Declaration::Size>());
    for (size_t axis = 0; axis < declared.size(); ++axis) {
      const auto* name = std::get_if<std::string>(&declared[axis]);
      if (const auto named = name != nullptr ? options.sizes.find(*name) : options.sizes.end();
          named != options.sizes.end())
        fix_size(input.declaration, axis, named->first, named->second);
      const std::string denotation(input.denotations[axis]);
      for (const auto& [key, size] : options.denoted_sizes) {
        if (!key.empty() && strcasecmp(key.c_str(), denotation.c_str()) == 0)
          fix_size(input.declaration, axis, key, size);
      }
    }
  }
}

Tensor replacement_for(const InitializerProto& initializer, const Tensor& given) {
  require<InputError>(!initializer.sparse, "it is sparse, and cannot be replaced");
  require<InputError>(given && !given.is_sequence() && !given.keys(), "what replaces it is no tensor");
  const auto [type, shape] = Decoder::type_and_shape(initializer.message);
  require<InputError>(given.type() == type && Shape(given.shape()) == shape,
                      "it is {}{}, but what replaces it is {}{}", type, shape, given.type(),
                      Shape(given.shape()));
  require_utf8(given);
  return given.clone();
}

void give_seed(const NodeProto& node, Attributes& attributes, uint64_t& seed) {
  constexpr std::string_view drawing[] = {
      "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike",
      "Bernoulli",    "Multinomial",      "Dropout"};
  const bool is_dropout = node.op_type == "Dropout";
  if (!node.domain.empty() || std::ranges::count(drawing, node.op_type) == 0 || attributes.has("seed"))
    return;
  // A linear congruential step (Knuth's constants), of which a float attribute holds the upper 24 bits.
  seed = seed * 6364136223846793005 + 1442695040888963407;
  const auto own = static_cast<int64_t>(seed >> 40);
  attributes.set("seed", is_dropout ? Attribute(own) : Attribute(static_cast<float>(own)));
}

}  // namespace plait::onnx
