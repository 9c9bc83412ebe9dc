#include "onnx/import/lower_flow.hpp"

#include <algorithm>
#include <unordered_set>

#include "graph/body.hpp"
#include "graph/constants.hpp"
#include "onnx/composites/flex_attention.hpp"
#include "onnx/import/scope.hpp"
#include "ops/control/flow.hpp"

namespace plait::onnx {
namespace {

using NameSet = std::unordered_set<std::string_view>;

/// Adds the names that a body reads and does not define, unless they are `known`.
void add_free_names(const GraphProto& body, NameSet& known, Names& names) {
  NameSet own{""};
  for (const ValueInfoProto& input : body.inputs) own.insert(input.declaration.name);
  for (const InitializerProto& initializer : body.initializers) own.insert(initializer.name);
  for (const NodeProto& node : body.nodes) own.insert(node.outputs.begin(), node.outputs.end());
  const auto read = [&](std::string_view name) {
    if (!own.contains(name) && known.insert(name).second) names.push_back(name);
  };
  for (const NodeProto& node : body.nodes) std::for_each(node.inputs.begin(), node.inputs.end(), read);
  for (const ValueInfoProto& output : body.outputs) read(output.declaration.name);
}

const AttributeProto* find_attribute(const NodeProto& node, std::string_view name) {
  const auto found = std::find_if(node.attributes.begin(), node.attributes.end(),
                                  [&](const AttributeProto& attribute) { return attribute.name == name; });
  return found != node.attributes.end() ? &*found : nullptr;
}

bool has_loop(const GraphProto& graph) {
  const auto holds_loop = [](const AttributeProto& attribute) {
    return attribute.graph && has_loop(*attribute.graph);
  };
  return std::any_of(graph.nodes.begin(), graph.nodes.end(), [&](const NodeProto& node) {
    return node.op_type == "Loop" || std::any_of(node.attributes.begin(), node.attributes.end(), holds_loop);
  });
}

bool is_initializer(const Value* value) { return value->is_constant() || unpacking_of(value) != nullptr; }

/// The copy shares the elements.
Value* copy_initializer(Graph& graph, const Value& value) {
  if (value.is_constant()) return graph.add_constant(value.fact.constant);
  const Node& unpack = *value.producer;
  return graph.add_node(unpack.op, {copy_initializer(graph, *unpack.input(0))}, 1, unpack.name)->output();
}

/// A body as the file has it.
struct Source {
  /// Before IR version 4 every initializer was listed among the inputs, and counts as none.
  Source(const NodeProto& node, std::string_view attribute, size_t input_count) : name(attribute) {
    const AttributeProto* const found = find_attribute(node, name);
    require(found != nullptr && found->graph, "the attribute '{}' is missing, or holds no graph", name);
    graph = found->graph.get();
    NameSet initialized;
    for (const InitializerProto& initializer : graph->initializers) initialized.insert(initializer.name);
    for (const ValueInfoProto& input : graph->inputs) {
      if (graph->inputs.size() == input_count || !initialized.contains(input.declaration.name))
        inputs.push_back(&input.declaration);
    }
    require(inputs.size() == input_count, "its {} has {} inputs; expected {}", name, inputs.size(),
            input_count);
  }

  size_t output_count() const { return graph->outputs.size(); }

  std::string_view name;
  const GraphProto* graph = nullptr;
  std::vector<const Declaration*> inputs;  // the body's inputs, which match the node's last inputs
};

/// Parts a node's captured values from its own inputs, and builds its bodies.
class FlowBuilder {
 public:
  explicit FlowBuilder(NodeBuilder& node) : node_(node) {
    const size_t own = node.inputs.size() - node.source.captured;
    for (size_t i = own; i < node.inputs.size(); ++i)
      captures_.emplace_back(node.source.inputs[i], node.inputs[i]);
    node.inputs.resize(own);
  }

  /// Constants need no input: each body gets a handle of its own.
  void add_captures(Flow& op) const {
    op.first_capture = node_.inputs.size();
    for (const auto& [name, value] : captures_) {
      if (!is_initializer(value)) node_.inputs.push_back(value);
    }
  }

  Values emit(const std::shared_ptr<Flow>& op, std::initializer_list<Source> sources,
              size_t output_count) const {
    node_.require_no_attributes();
    require(node_.source.outputs.size() <= output_count, "it has {} outputs, but its {} gives only {}",
            node_.source.outputs.size(), sources.begin()->name, output_count);
    std::vector<const Fact*> inputs;
    for (const Value* input : node_.inputs) inputs.push_back(input != nullptr ? &input->fact : nullptr);
    const Flow::Facts facts = op->body_inputs(inputs);
    for (const Source& source : sources) {
      try {
        auto body =
            op->as<Loop>() != nullptr ? build_keeping_ranks(source, facts, op->first_capture) : std::nullopt;
        if (!body) body = build(source, facts, op->first_capture, *node_.reading);
        if (body) op->add_body(std::move(*body));
      } catch (const Error&) {
        rethrow_with_context(source.name, Blame::model);
      }
    }
    if (op->bodies().size() < sources.size()) return {};
    Values outputs = node_.graph.add_node(op, node_.inputs, output_count, node_.source.name)->outputs;
    outputs.resize(node_.output_count);
    return outputs;
  }

  /// Spells out in the node's own graph a body of one input and one output, if the node has it. Null if it
  /// lacks something, or `x` is null.
  Value* apply(std::string_view attribute, Value* x) const {
    if (x == nullptr || find_attribute(node_.source, attribute) == nullptr) return x;
    const Source source(node_.source, attribute, 1);
    require(source.output_count() == 1, "its {} has {} outputs; expected 1", attribute,
            source.output_count());
    Values inputs{x};
    for (const auto& [name, value] : captures_) {
      if (!is_initializer(value)) inputs.push_back(value);
    }
    Flow::Facts facts;
    for (const Value* input : inputs) facts.push_back(outline(input->fact));
    const std::optional<Graph> body = build(source, facts, 1, *node_.reading);
    return body ? splice(*body, inputs, node_.graph)[0] : nullptr;
  }

 private:
  /// Some operators, such as Attention, can only be read with the ranks of their inputs. So this supposes
  /// that what a Loop carries keeps its first rank, and gives none unless the body bears that out.
  std::optional<Graph> build_keeping_ranks(const Source& source, Flow::Facts facts,
                                           size_t first_capture) const {
    if (has_loop(*source.graph)) return std::nullopt;  // the attempts would multiply
    for (size_t i = Loop::first_carried; i < first_capture; ++i) {
      const Fact& first = node_.inputs[i]->fact;
      if (first.ranked) facts[i].set_shape(Dims(first.rank(), Dim::unknown()));
    }
    Reading trial{node_.reading->options, node_.reading->decoder};
    try {
      std::optional<Graph> body = build(source, facts, first_capture, trial);
      for (size_t i = Loop::first_carried; body && i < first_capture; ++i) {
        if (widen(facts[i], body->outputs()[i - 1]->fact)) return std::nullopt;
      }
      return body;
    } catch (const ModelError&) {
      return std::nullopt;
    }
  }

  std::optional<Graph> build(const Source& source, const Flow::Facts& facts, size_t first_capture,
                             Reading& reading) const {
    Graph graph;
    graph.defer_shape_errors();
    Scope scope(*source.graph, graph, reading);
    for (const Fact& fact : facts) graph.add_input({}, fact);
    auto input = graph.inputs().begin() + static_cast<ptrdiff_t>(first_capture - source.inputs.size());
    for (const Declaration* declared : source.inputs) {
      (*input)->name = declared->name;
      // What a Loop carries may come back empty.
      if (is_optional(declared->kind) && node_.op_type == "Loop")
        (*input)->fact.kind = optional_of((*input)->fact.kind);
      *scope.definitions.find(declared->name) = {.value = *input++};
    }
    for (const auto& [name, value] : captures_)
      scope.definitions.inherit(name, is_initializer(value) ? copy_initializer(graph, *value) : *input++);

    Names outputs;
    for (const ValueInfoProto& output : source.graph->outputs) {
      require(!output.declaration.name.empty(), "an output has no name");
      outputs.push_back(output.declaration.name);
    }
    scope.add_nodes(scope.definitions.schedule(outputs));
    for (const std::string_view name : outputs) {
      Value* const value = scope.definitions.find(name)->value;
      if (value == nullptr) return std::nullopt;
      graph.add_output(in_own_type(graph, value));
    }
    graph.remove_unused();
    return graph;
  }

  NodeBuilder& node_;
  std::vector<std::pair<std::string_view, Value*>> captures_;
};

/// One entry for each of `count` tensors.
std::vector<Scan::Axis> take_axes(Attributes& attributes, std::string_view axes_name,
                                  std::string_view directions_name, size_t count) {
  const auto take = [&](std::string_view name) {
    auto list = attributes.take_or(name, std::vector<int64_t>(count));
    require(list.size() == count, "attribute '{}' has {} entries; expected {}", name, list.size(), count);
    return list;
  };
  const std::vector<int64_t> axes = take(axes_name), directions = take(directions_name);
  std::vector<Scan::Axis> result(count);
  for (size_t i = 0; i < count; ++i) {
    require(directions[i] == 0 || directions[i] == 1, "attribute '{}' holds {}; expected 0 or 1",
            directions_name, directions[i]);
    result[i] = {axes[i], directions[i] == 1};
  }
  return result;
}

}  // namespace

void find_captures(std::vector<NodeProto>& nodes) {
  for (NodeProto& node : nodes) {
    const size_t own = node.inputs.size();
    NameSet known;
    for (const AttributeProto& attribute : node.attributes) {
      if (!attribute.graph) continue;
      find_captures(attribute.graph->nodes);
      add_free_names(*attribute.graph, known, node.inputs);
    }
    node.captured = node.inputs.size() - own;
  }
}

bool is_structural(const NodeProto& node, const AttributeProto& attribute) {
  const std::string_view op = node.op_type, name = attribute.name;
  if (node.domain == preview_domain)
    return op == "FlexAttention" && (name == "score_mod" || name == "prob_mod");
  if (!node.domain.empty()) return false;
  if (op == "If") return name == "then_branch" || name == "else_branch";
  if (op == "Optional") return name == "type";
  return name == "body" && (op == "Loop" || op == "Scan" || op == "SequenceMap");
}

Values lower_if(NodeBuilder& node) {
  const FlowBuilder builder(node);
  node.require_arity(1, 1, OpEntry::many);
  const Source yes(node.source, "then_branch", 0), no(node.source, "else_branch", 0);
  require(yes.output_count() == no.output_count(), "its branches have {} and {} outputs", yes.output_count(),
          no.output_count());
  const auto op = std::make_shared<If>();
  builder.add_captures(*op);
  return builder.emit(op, {yes, no}, yes.output_count());
}

Values lower_loop(NodeBuilder& node) {
  const FlowBuilder builder(node);
  const auto op = std::make_shared<Loop>();
  op->obeys_condition = node.optional_input(1) != nullptr;
  if (!op->obeys_condition) node.set_input(1, node.graph.add_constant(scalar_tensor(true)));
  for (size_t i = Loop::first_carried; i < node.inputs.size(); ++i) node.input(i);
  const Source body(node.source, "body", node.inputs.size());
  if (const auto& declared = body.inputs[0]->shape; declared && declared->size() == 1)
    op->iteration_shape = {1};
  builder.add_captures(*op);
  require(body.output_count() > op->carried_count(), "its body has {} outputs; expected at least {}",
          body.output_count(), 1 + op->carried_count());
  return builder.emit(op, {body}, body.output_count() - 1);
}

Values lower_scan(NodeBuilder& node) {
  const FlowBuilder builder(node);
  const auto op = std::make_shared<Scan>();
  op->batched = node.source.opset < 9;
  Value* const lengths = node.optional_input(0);
  if (op->batched && !node.inputs.empty()) node.inputs.erase(node.inputs.begin());
  node.require_arity(1, OpEntry::many, OpEntry::many);
  const auto scanned = node.attributes.take_required<int64_t>("num_scan_inputs");
  require(scanned >= 1 && scanned <= std::ssize(node.inputs),
          "attribute 'num_scan_inputs' is {}; expected 1 to {}", scanned, node.inputs.size());
  const size_t states = node.inputs.size() - scanned;
  const Source body(node.source, "body", node.inputs.size());
  require(body.output_count() >= states, "its body has {} outputs; expected at least {}", body.output_count(),
          states);
  if (op->batched) {
    op->scanned = take_axes(node.attributes, {}, "directions", scanned);
    op->stacked.resize(body.output_count() - states);
  } else {
    op->scanned = take_axes(node.attributes, "scan_input_axes", "scan_input_directions", scanned);
    op->stacked = take_axes(node.attributes, "scan_output_axes", "scan_output_directions",
                            body.output_count() - states);
  }
  builder.add_captures(*op);
  if (op->batched) node.inputs.push_back(lengths);
  return builder.emit(op, {body}, body.output_count());
}

Values lower_sequence_map(NodeBuilder& node) {
  const FlowBuilder builder(node);
  node.require_arity(1, OpEntry::many, OpEntry::many);
  const Source body(node.source, "body", node.inputs.size());
  const auto op = std::make_shared<SequenceMap>();
  builder.add_captures(*op);
  return builder.emit(op, {body}, body.output_count());
}

Values lower_flex_attention(NodeBuilder& node) {
  const FlowBuilder builder(node);
  const auto modify = [&](std::string_view attribute, Value* x) { return builder.apply(attribute, x); };
  return flex_attention(node, modify);
}

Values lower_optional(NodeBuilder& node) {
  if (node.optional_input(0) != nullptr) return node.emit();
  node.require_arity(0, 1, 1);
  node.require_no_attributes();
  const AttributeProto* const attribute = find_attribute(node.source, "type");
  require(attribute != nullptr, "it has neither an input nor the attribute 'type'");
  const ValueInfoProto type = parse_type_attribute(attribute->message);
  require_supported(type);
  return {node.add(make_empty_optional(type.declaration.type, type.declaration.kind), {})};
}

Values lower_identity(NodeBuilder& node) {
  node.require_arity(1, 1, 1);
  if (node.input(0)->fact.is_plannable()) return node.emit();
  node.require_no_attributes();
  return {node.add(make_container_identity(), node.inputs)};
}

}  // namespace plait::onnx
