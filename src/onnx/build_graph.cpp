#include "onnx/build_graph.hpp"

#include <algorithm>

#include "onnx/definitions.hpp"
#include "onnx/lower.hpp"
#include "onnx/lower_custom.hpp"
#include "onnx/missing.hpp"

namespace plait::onnx {
namespace {

Fact declared_fact(const ValueInfoProto& input) {
  const Declaration& declaration = input.declaration;
  require<UnsupportedError>(input.container.empty(), "it is {}; only tensors are supported", input.container);
  require(declaration.type != DataType::undefined, "it has no element type");
  require<UnsupportedError>(size_of(declaration.type) != 0, "tensors of type {} are not supported",
                            declaration.type);
  Fact fact;
  fact.type = declaration.type;
  if (!declaration.shape) return fact;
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

/// Trailing omitted outputs do not count, except where their number means something.
size_t count_outputs(const NodeProto& node) {
  size_t count = node.outputs.size();
  while (node.op_type != "Split" && node.outputs[count - 1].empty()) --count;
  return count;
}

/// Whatever is not supported is noted and left out, and so is all that depends on it.
class GraphBuilder {
 public:
  GraphBuilder(const GraphProto& source, const ImportOptions& options, Decoder& decoder, ImportedModel& model)
      : source_(source), options_(options), decoder_(decoder), model_(model), definitions_(source) {}

  void build() {
    const Names outputs = output_names();
    const std::vector<const NodeProto*> order = definitions_.schedule(outputs);
    add_inputs();
    add_initializers();
    for (const NodeProto* node : order) add_node(*node);
    missing_.report();
    for (const std::string_view name : outputs) add_output(name);
  }

 private:
  Names output_names() {
    Names names;
    if (options_.outputs) {
      require<InputError>(!options_.outputs->empty(), "the list of outputs is empty");
      for (const std::string& name : *options_.outputs) {
        require<InputError>(definitions_.find(name) != nullptr, "the graph has no tensor named '{}'", name);
        names.emplace_back(name);
      }
    }
    for (const ValueInfoProto& output : source_.outputs) {
      const std::string& name = output.declaration.name;
      declared_outputs_.emplace(name, &output.declaration);
      if (options_.outputs) continue;
      require(definitions_.find(name) != nullptr, "the graph's output '{}' is not defined", name);
      names.emplace_back(name);
    }
    require(!names.empty(), "the graph has no outputs");
    return names;
  }

  bool is_overridable(const Definition* definition) const {
    return model_.ir_version >= 4 && definition != nullptr && definition->input != nullptr &&
           definition->initializer != nullptr;
  }

  template <class Add>
  void add_source(std::string_view kind, std::string_view name, const Add& add) {
    try {
      definitions_.find(name)->value = add();
    } catch (const UnsupportedError& error) {
      missing_.add(fmt::format("{} '{}': {}", kind, name, error.what()));
    } catch (const Error&) {
      rethrow_with_context(fmt::format("{} '{}'", kind, name), Blame::model);
    }
  }

  void add_inputs() {
    const std::vector<std::string>& overridden = options_.overridden;
    for (const std::string& name : overridden) {
      require<InputError>(is_overridable(definitions_.find(name)),
                          "'{}' is not an initializer that can be overridden", name);
    }
    for (const ValueInfoProto& input : source_.inputs) {
      const std::string& name = input.declaration.name;
      Definition* const definition = definitions_.find(name);
      if (is_overridable(definition)) model_.overridable.push_back(input.declaration);
      if (std::find(overridden.begin(), overridden.end(), name) != overridden.end())
        definition->initializer = nullptr;
      if (definition->initializer != nullptr || (options_.outputs && !definition->needed)) continue;
      add_source("input", name, [&] { return model_.graph.add_input(name, declared_fact(input)); });
      model_.inputs.push_back(input.declaration);
    }
  }

  void add_initializers() {
    for (const InitializerProto& initializer : source_.initializers) {
      const Definition* const definition = definitions_.find(initializer.name);
      if (definition == nullptr || !definition->needed || definition->initializer == nullptr) continue;
      add_source("initializer", initializer.name, [&] {
        Tensor tensor = initializer.sparse ? decoder_.sparse_tensor(initializer.message)
                                           : decoder_.tensor(initializer.message);
        return model_.graph.add_constant(std::move(tensor), std::string(initializer.name));
      });
    }
  }

  void add_node(const NodeProto& node) {
    if (node.op_type.empty()) fail("node '{}' names no operator", node.name);
    if (node.domain.empty() && node.opset < 1)
      fail("{}: the model imports no opset of the domain ai.onnx", node.label());
    const auto custom = find_custom_op(options_.operators, node.domain, node.op_type);
    if (!custom && !is_supported(node)) return missing_.add_node(node);
    Values inputs;
    for (const std::string_view name : node.inputs) {
      inputs.push_back(name.empty() ? nullptr : definitions_.find(name)->value);
      if (!name.empty() && inputs.back() == nullptr) return;
    }
    try {
      NodeBuilder builder{
          model_.graph,       node, node.op_type, std::move(inputs), decoder_.attributes(node),
          count_outputs(node)};
      const Values outputs = custom ? lower_custom(builder, custom) : lower(builder);
      for (size_t i = 0; i < outputs.size(); ++i) {
        if (node.outputs[i].empty()) continue;
        outputs[i]->name = node.outputs[i];
        definitions_.find(node.outputs[i])->value = outputs[i];
      }
    } catch (const UnsupportedError& error) {
      missing_.add_node(node, without_label(error, node));
    } catch (const Error& error) {
      if (without_label(error, node) != error.what()) throw;
      rethrow_with_context(node.label(), Blame::model);
    }
  }

  /// The graph labels the errors of an operator's rules; those of parsing and lowering have no label.
  static std::string_view without_label(const Error& error, const NodeProto& node) {
    const std::string_view message = error.what();
    const std::string start = fmt::format("node '{}' (", node.name);
    const size_t end =
        message.starts_with(start) ? message.find("): ", start.size()) : std::string_view::npos;
    return end == std::string_view::npos ? message : message.substr(end + 3);
  }

  /// The declared size of the input's axis that this symbol stands for.
  const Declaration::Size* input_size(Dim symbol) const {
    for (size_t i = 0; i < model_.inputs.size(); ++i) {
      const Dims& shape = model_.graph.inputs()[i]->fact.shape;
      const auto& declared = model_.inputs[i].shape;
      const Dim* const found = std::find(shape.begin(), shape.end(), symbol);
      if (declared && found != shape.end()) return &(*declared)[found - shape.begin()];
    }
    return nullptr;
  }

  /// Annotations are often stale, so the file's only stands where inference does not contradict it.
  void add_output(std::string_view name) {
    Value* const value = definitions_.find(name)->value;
    model_.graph.add_output(value);
    const Fact& fact = value->fact;
    Declaration& output = model_.outputs.emplace_back(Declaration{std::string(name), fact.type});
    if (const auto found = declared_outputs_.find(name); found != declared_outputs_.end())
      output.shape = found->second->shape;
    if (!fact.ranked) return;
    std::vector<Declaration::Size> sizes = output.shape.value_or(std::vector<Declaration::Size>());
    if (sizes.size() != fact.rank()) sizes.assign(fact.rank(), {});
    for (size_t axis = 0; axis < fact.rank(); ++axis) {
      if (fact.shape[axis].is_constant()) {
        sizes[axis] = fact.shape[axis].value();
      } else if (!std::holds_alternative<std::string>(sizes[axis])) {
        if (const Declaration::Size* size = input_size(fact.shape[axis])) sizes[axis] = *size;
      }
    }
    output.shape = std::move(sizes);
  }

  const GraphProto& source_;
  const ImportOptions& options_;
  Decoder& decoder_;
  ImportedModel& model_;
  Definitions definitions_;
  std::unordered_map<std::string_view, const Declaration*> declared_outputs_;
  Missing missing_;
};

}  // namespace

void build_graph(const GraphProto& source, const ImportOptions& options, Decoder& decoder,
                 ImportedModel& model) {
  GraphBuilder(source, options, decoder, model).build();
}

}  // namespace plait::onnx
