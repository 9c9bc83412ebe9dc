#include "onnx/import/build_graph.hpp"

#include <algorithm>

#include "graph/constants.hpp"
#include "onnx/import/scope.hpp"
#include "ops/movement/gather.hpp"

namespace plait::onnx {
namespace {

Fact declared_fact(const ValueInfoProto& input) {
  const Declaration& declaration = input.declaration;
  require_supported(input);
  Fact fact{.type = declaration.type, .kind = declaration.kind};
  // ONNX's own tests declare scalars for the items of a sequence, and feed lists.
  if (!declaration.shape || !has_own_shape(fact.kind)) return fact;
  fact.ranked = true;
  Shape fixed;
  for (const Declaration::Size& size : *declaration.shape) {
    const auto* const value = std::get_if<int64_t>(&size);
    fact.shape.push_back(value != nullptr ? Dim(*value) : Dim::unknown());
    if (value != nullptr) fixed.push_back(*value);
  }
  element_count(fixed);
  return fact;
}

class GraphBuilder {
 public:
  GraphBuilder(const GraphProto& source, const ImportOptions& options, Decoder& decoder, ImportedModel& model)
      : source_(source),
        options_(options),
        model_(model),
        reading_{options, decoder},
        scope_(source, model.graph, reading_) {}

  void build() {
    const Names outputs = output_names();
    const std::vector<const NodeProto*> order = scope_.definitions.schedule(outputs);
    replace_initializers();
    add_inputs();
    scope_.add_nodes(order);
    reading_.missing.report();
    require<InputError>(!options_.last_token_only || std::ranges::count(outputs, "logits") > 0,
                        "last_token_only needs an output named 'logits'");
    for (const std::string_view name : outputs) add_output(name);
  }

 private:
  Names output_names() {
    Names names;
    if (options_.outputs) {
      require<InputError>(!options_.outputs->empty(), "the list of outputs is empty");
      for (const std::string& name : *options_.outputs) {
        require<InputError>(scope_.definitions.find(name) != nullptr, "the graph has no tensor named '{}'",
                            name);
        names.emplace_back(name);
      }
    }
    for (const ValueInfoProto& output : source_.outputs) {
      const std::string& name = output.declaration.name;
      declared_outputs_.emplace(name, &output.declaration);
      if (options_.outputs) continue;
      require(scope_.definitions.find(name) != nullptr, "the graph's output '{}' is not defined", name);
      names.emplace_back(name);
    }
    require(!names.empty(), "the graph has no outputs");
    return names;
  }

  void replace_initializers() {
    for (const auto& [name, tensor] : options_.initializers) {
      Definition* const definition = scope_.definitions.find(name);
      if (definition != nullptr && definition->initializer != nullptr) {
        definition->replacement = &tensor;
      } else {
        model_.unused_initializers.push_back(name);
      }
    }
  }

  bool is_overridable(const Definition* definition) const {
    return model_.ir_version >= 4 && definition != nullptr && definition->input != nullptr &&
           definition->initializer != nullptr;
  }

  void add_inputs() {
    const std::vector<std::string>& overridden = options_.overridden;
    for (const std::string& name : overridden) {
      require<InputError>(is_overridable(scope_.definitions.find(name)),
                          "'{}' is not an initializer that can be overridden", name);
    }
    for (const ValueInfoProto& input : source_.inputs) {
      const std::string& name = input.declaration.name;
      Definition* const definition = scope_.definitions.find(name);
      if (is_overridable(definition)) model_.overridable.push_back(input.declaration);
      if (std::find(overridden.begin(), overridden.end(), name) != overridden.end())
        definition->initializer = nullptr;
      if (definition->initializer != nullptr || (options_.outputs && !definition->needed)) continue;
      scope_.define("input", name, [&] {
        Value* const value = model_.graph.add_input(name, declared_fact(input));
        note_symbols(value->fact.shape, input.declaration);
        return value;
      });
      model_.inputs.push_back(input.declaration);
    }
  }

  void note_symbols(const Dims& shape, const Declaration& input) {
    for (size_t axis = 0; input.shape && axis < shape.size(); ++axis) {
      if (!shape[axis].is_constant() && !shape[axis].is_unknown())
        input_sizes_.emplace(to_string(shape[axis]), (*input.shape)[axis]);
    }
  }

  /// The rewrite `pick_early` then spares the last layers the other tokens.
  Value* last_token_of(Value* logits) {
    require<InputError>(!logits->fact.ranked || logits->fact.rank() == 3,
                        "last_token_only needs logits of rank 3, not {}", logits->fact.rank());
    const auto gather = std::make_shared<Gather>();
    gather->axis = -2;
    return model_.graph
        .add_node(gather, {logits, model_.graph.add_constant(list_tensor<int64_t>({-1}))}, 1, "last_token")
        ->output();
  }

  /// Annotations are often stale, so the file's only stands where inference does not contradict it.
  void add_output(std::string_view name) {
    Value* value = in_own_type(model_.graph, scope_.definitions.find(name)->value);
    if (options_.last_token_only && name == "logits") value = last_token_of(value);
    model_.graph.add_output(value);
    const Fact& fact = value->fact;
    Declaration& output =
        model_.outputs.emplace_back(Declaration{std::string(name), fact.type, std::nullopt, fact.kind});
    if (!has_own_shape(fact.kind)) return;
    if (const auto found = declared_outputs_.find(name); found != declared_outputs_.end())
      output.shape = found->second->shape;
    if (!fact.ranked) return;
    std::vector<Declaration::Size> sizes = output.shape.value_or(std::vector<Declaration::Size>());
    if (sizes.size() != fact.rank()) sizes.assign(fact.rank(), {});
    for (size_t axis = 0; axis < fact.rank(); ++axis) {
      if (fact.shape[axis].is_constant()) {
        sizes[axis] = fact.shape[axis].value();
      } else if (!std::holds_alternative<std::string>(sizes[axis])) {
        const auto same = input_sizes_.find(to_string(fact.shape[axis]));
        if (same != input_sizes_.end()) sizes[axis] = same->second;
      }
    }
    output.shape = std::move(sizes);
  }

  const GraphProto& source_;
  const ImportOptions& options_;
  ImportedModel& model_;
  Reading reading_;
  Scope scope_;
  std::unordered_map<std::string_view, const Declaration*> declared_outputs_;
  /// What the file declares for the axis of an input that a symbol stands for, by the symbol's text.
  std::unordered_map<std::string, Declaration::Size> input_sizes_;
};

}  // namespace

void build_graph(const GraphProto& source, const ImportOptions& options, Decoder& decoder,
                 ImportedModel& model) {
  GraphBuilder(source, options, decoder, model).build();
}

}  // namespace plait::onnx
