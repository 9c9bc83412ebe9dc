#include "onnx/functions.hpp"

#include <tuple>
#include <unordered_map>

#include "onnx/lower.hpp"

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
      require<LimitError>(total <= max_nodes, "the graph has more than {} nodes, with its functions inlined",
                          max_nodes);
    }
    return total;
  }

  void add(NodeProto node, std::vector<NodeProto>& result, size_t depth) {
    const Callee* const callee = find(node);
    if (callee == nullptr) {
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
  void bind_attributes(NodeProto& node, const NodeProto& call, const FunctionProto& function) {
    std::vector<AttributeProto> bound;
    for (const AttributeProto& attribute : node.attributes) {
      spend(sizeof attribute + call.attributes.size() + function.defaults.size());
      const AttributeProto* source = attribute.reference.empty() ? &attribute : nullptr;
      for (const auto* candidates : {&call.attributes, &function.defaults}) {
        for (const AttributeProto& candidate : *candidates) {
          if (source == nullptr && candidate.name == attribute.reference) source = &candidate;
        }
      }
      if (source != nullptr) bound.push_back({.name = attribute.name, .message = source->message});
    }
    node.attributes = std::move(bound);
  }

  void expand(const NodeProto& call, const FunctionProto& function, std::vector<NodeProto>& result,
              size_t depth) {
    require_depth(function, depth);
    require(call.inputs.size() <= function.inputs.size() && call.outputs.size() <= function.outputs.size(),
            "{}: it has {} inputs and {} outputs, but the function has {} and {}", call.label(),
            call.inputs.size(), call.outputs.size(), function.inputs.size(), function.outputs.size());
    spend(function.inputs.size() * sizeof(std::string_view));
    const size_t serial = ++calls_;
    std::unordered_map<std::string_view, std::string_view> actual{{"", ""}};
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
    const auto rename = [&](std::string_view& name) {
      spend(sizeof(std::string_view) + name.size());
      const auto [known, fresh] = actual.try_emplace(name);
      if (fresh) {
        known->second = names_.emplace_back(fmt::format("{}#{}/{}", function.name, serial, name));
        spend(known->second.size());
      }
      name = known->second;
    };
    for (NodeProto node : function.nodes) {
      node.name = call.name + "/" + node.name;
      spend(node.name.size());
      std::for_each(node.inputs.begin(), node.inputs.end(), rename);
      std::for_each(node.outputs.begin(), node.outputs.end(), rename);
      bind_attributes(node, call, function);
      add(std::move(node), result, depth);
    }
    result.insert(result.end(), copies.begin(), copies.end());
  }

  std::map<Key, Callee> callees_;
  std::deque<std::string>& names_;
  size_t calls_ = 0;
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
