#include "onnx/import/functions.hpp"

#include <tuple>
#include <unordered_map>

#include "onnx/import/lower.hpp"
#include "ops/control/flow.hpp"

namespace plait::onnx {
namespace {

// Exporters nest one function per module, some ten deep. This also bounds the recursion below.
constexpr size_t max_call_depth = 64;
// Few nodes can still be large, if their names or lists are long.
constexpr size_t max_inlined_bytes = size_t{256} << 20;

class Inliner {
 public:
  Inliner(const std::vector<FunctionProto>& functions, std::deque<std::string>& names) : names_(names) {
    for (const FunctionProto& function : functions) {
      const bool fresh =
          callees_.emplace(Key(function.domain, function.name, function.overload), Callee{&function}).second;
      require(fresh, "the function '{}' of domain '{}' is defined twice", function.name, function.domain);
    }
  }

  /// The number of nodes, calls included, that inlining visits. Counting first refuses a graph that doubles
  /// at each level before any of it is built.
  size_t count(const std::vector<NodeProto>& nodes, size_t depth) {
    size_t total = 0;
    for (const NodeProto& node : nodes) {
      Callee* const callee = find(node);
      total += 1 + (callee != nullptr ? count(*callee, depth + 1) : 0);
      for (const AttributeProto& attribute : node.attributes)
        total += attribute.graph ? count(attribute.graph->nodes, depth) : 0;
      require<LimitError>(total <= max_nodes, "the graph has more than {} nodes, with its functions inlined",
                          max_nodes);
    }
    return total;
  }

  void add(NodeProto node, std::vector<NodeProto>& result, size_t depth) {
    const Callee* const callee = find(node);
    if (callee == nullptr) {
      for (AttributeProto& attribute : node.attributes) {
        if (attribute.graph) attribute.graph = with_calls_inlined(*attribute.graph, depth);
      }
      result.push_back(std::move(node));
    } else {
      expand(node, *callee->function, result, depth + 1);
    }
  }

 private:
  using Key = std::tuple<std::string_view, std::string_view, std::string_view>;
  struct Callee {
    const FunctionProto* function;
    std::optional<size_t> size;
    bool being_counted = false;
  };

  /// One call of a function, and what its names stand for.
  struct Call {
    const NodeProto& node;
    const FunctionProto& function;
    size_t serial;
    std::unordered_map<std::string_view, std::string_view> actual{{"", ""}};
  };

  static void require_depth(const FunctionProto& function, size_t depth) {
    require<LimitError>(depth <= max_call_depth, "the function '{}' is nested more than {} calls deep",
                        function.name, max_call_depth);
  }

  Callee* find(const NodeProto& node) {
    const auto found = callees_.find(Key(node.domain, node.op_type, node.overload));
    return found == callees_.end() || is_supported(node) ? nullptr : &found->second;
  }

  size_t count(Callee& callee, size_t depth) {
    if (callee.size) return *callee.size;
    require(!callee.being_counted, "the function '{}' calls itself", callee.function->name);
    require_depth(*callee.function, depth);
    callee.being_counted = true;
    return callee.size.emplace(count(callee.function->nodes, depth));
  }

  void spend(size_t bytes) {
    spent_ += bytes;
    require<LimitError>(spent_ <= max_inlined_bytes, "inlining the functions takes more than {} bytes",
                        max_inlined_bytes);
  }

  /// An attribute that refers to one that the call and the function's defaults both lack is left out.
  void bind_attributes(NodeProto& node, Call& call) {
    std::vector<AttributeProto> bound;
    for (const AttributeProto& attribute : node.attributes) {
      spend(sizeof attribute + call.node.attributes.size() + call.function.defaults.size());
      const AttributeProto* source = attribute.reference.empty() ? &attribute : nullptr;
      for (const auto* candidates : {&call.node.attributes, &call.function.defaults}) {
        for (const AttributeProto& candidate : *candidates) {
          if (source == nullptr && candidate.name == attribute.reference) source = &candidate;
        }
      }
      if (source == nullptr) continue;
      spend(source->own_bytes * sizeof(int64_t));  // a byte of a list may become as many
      // A graph that the caller passes is in the caller's names already.
      const bool is_own = source == &attribute && source->graph;
      bound.push_back({.name = attribute.name,
                       .message = source->message,
                       .graph = is_own ? instantiate(*source->graph, call) : source->graph,
                       .own_bytes = source->own_bytes});
    }
    node.attributes = std::move(bound);
  }

  /// `name` must outlive the call.
  std::string_view rename(std::string_view name, Call& call) {
    spend(sizeof(std::string_view) + name.size());
    const auto [known, fresh] = call.actual.try_emplace(name);
    if (fresh) {
      known->second = names_.emplace_back(fmt::format("{}#{}/{}", call.function.name, call.serial, name));
      spend(known->second.size());
    }
    return known->second;
  }

  /// A function's node, as one of a call's.
  NodeProto instantiate(NodeProto node, Call& call) {
    node.name = call.node.name + "/" + node.name;
    spend(node.name.size());
    for (std::string_view& name : node.inputs) name = rename(name, call);
    for (std::string_view& name : node.outputs) name = rename(name, call);
    bind_attributes(node, call);
    return node;
  }

  /// A body's own names change along with those that it reads from the function, so they stay apart.
  std::shared_ptr<GraphProto> instantiate(const GraphProto& body, Call& call) {
    auto copy = copy_of(body);
    for (size_t i = 0; i < body.inputs.size(); ++i)
      copy->inputs[i].declaration.name = rename(body.inputs[i].declaration.name, call);
    for (size_t i = 0; i < body.outputs.size(); ++i)
      copy->outputs[i].declaration.name = rename(body.outputs[i].declaration.name, call);
    for (InitializerProto& initializer : copy->initializers)
      initializer.name = rename(initializer.name, call);
    for (const NodeProto& node : body.nodes) copy->nodes.push_back(instantiate(node, call));
    return copy;
  }

  /// Without its nodes.
  std::shared_ptr<GraphProto> copy_of(const GraphProto& body) {
    spend(sizeof body + (body.inputs.size() + body.outputs.size()) * sizeof(ValueInfoProto) +
          body.initializers.size() * sizeof(InitializerProto));
    for (const auto* values : {&body.inputs, &body.outputs}) {
      for (const ValueInfoProto& value : *values) spend(value.declaration.name.size());
    }
    return std::make_shared<GraphProto>(
        GraphProto{.initializers = body.initializers, .inputs = body.inputs, .outputs = body.outputs});
  }

  std::shared_ptr<GraphProto> with_calls_inlined(const GraphProto& body, size_t depth) {
    require<LimitError>(++nesting_ <= max_nesting, "its subgraphs are nested more than {} deep", max_nesting);
    auto copy = copy_of(body);
    for (const NodeProto& node : body.nodes) {
      // A function may use the graph that it is passed many times, which `count` does not see.
      spend(sizeof node + node.name.size() +
            (node.inputs.size() + node.outputs.size()) * sizeof(std::string_view));
      add(node, copy->nodes, depth);
    }
    --nesting_;
    return copy;
  }

  void expand(const NodeProto& call, const FunctionProto& function, std::vector<NodeProto>& result,
              size_t depth) {
    require_depth(function, depth);
    require(call.inputs.size() <= function.inputs.size() && call.outputs.size() <= function.outputs.size(),
            "{}: it has {} inputs and {} outputs, but the function has {} and {}", call.label(),
            call.inputs.size(), call.outputs.size(), function.inputs.size(), function.outputs.size());
    spend(function.inputs.size() * sizeof(std::string_view));
    Call names{call, function, ++calls_};
    auto& actual = names.actual;
    for (size_t i = 0; i < function.inputs.size(); ++i) {
      actual.emplace(function.inputs[i], i < call.inputs.size() ? call.inputs[i] : "");
    }
    std::vector<NodeProto> copies;  // for outputs that are also inputs, or are returned twice
    for (size_t i = 0; i < call.outputs.size(); ++i) {
      if (call.outputs[i].empty()) continue;
      const auto [known, fresh] = actual.emplace(function.outputs[i], call.outputs[i]);
      if (fresh) continue;
      spend(sizeof(NodeProto) + call.name.size());
      copies.push_back({.name = call.name,
                        .op_type = "Identity",
                        .inputs = {known->second},
                        .outputs = {call.outputs[i]},
                        .opset = 1});
    }
    for (const NodeProto& node : function.nodes) add(instantiate(node, names), result, depth);
    result.insert(result.end(), copies.begin(), copies.end());
  }

  std::map<Key, Callee> callees_;
  std::deque<std::string>& names_;
  size_t calls_ = 0;
  size_t nesting_ = 0;
  size_t spent_ = 0;
};

}  // namespace

std::deque<std::string> inline_functions(std::vector<NodeProto>& nodes,
                                         const std::vector<FunctionProto>& functions) {
  std::deque<std::string> names;
  Inliner inliner(functions, names);
  const size_t count = inliner.count(nodes, 0);
  if (functions.empty()) return names;
  std::vector<NodeProto> result;
  result.reserve(count);
  for (NodeProto& node : nodes) inliner.add(std::move(node), result, 0);
  nodes = std::move(result);
  return names;
}

}  // namespace plait::onnx
