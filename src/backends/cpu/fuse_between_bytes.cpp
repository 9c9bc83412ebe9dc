// Element-wise nodes that start from bytes and end in bytes become a ByteMap or a Requantize, and then a part
// of the product before them.
#include <numeric>

#include "backends/common/activations.hpp"
#include "backends/cpu/integer_fused.hpp"
#include "graph/replace.hpp"
#include "ops/math/binary.hpp"
#include "ops/math/unary.hpp"
#include "ops/quantized/quantize.hpp"

namespace plait::cpu {
namespace {

template <class T>
const T* made_by(const Value* value) {
  return value->producer != nullptr ? value->producer->op->as<T>() : nullptr;
}

/// The element-wise nodes between a QuantizeLinear and the tensors of bytes that it depends on.
class Formula {
 public:
  explicit Formula(Node& quantize) : is_closed_(collect(quantize)), rank_(quantize.output()->fact.rank()) {}

  /// The one tensor of which the result is a function, if there is one. As in SiLU, the formula may read both
  /// that and a ByteMap of it.
  Value* find_root() {
    if (!is_closed_ || sources_.empty()) return nullptr;
    const auto is_root = [&](const Value* root) {
      // A constant of a higher rank would add axes.
      return root->fact.ranked && root->fact.rank() == rank_ &&
             std::ranges::all_of(sources_, [&](const Value* source) {
               return source == root ||
                      (made_by<ByteMap>(source) != nullptr && source->producer->input(0) == root);
             });
    };
    Value* root = sources_.front();
    if (!is_root(root) && made_by<ByteMap>(root) != nullptr) root = root->producer->input(0);
    return is_root(root) ? root : nullptr;
  }

  /// By the nodes' reference kernels, so it has their bits.
  ByteMap tabulate(const Value* root) {
    std::map<const Value*, Fact> facts;
    for (Value* source : sources_) {
      const Tensor bytes(source->fact.type, {entries});
      auto* const table = static_cast<uint8_t*>(bytes.data());
      std::iota(table, table + entries, 0);
      if (source != root) std::ranges::copy(made_by<ByteMap>(source)->table, table);
      facts[source] = Fact::of(bytes);
    }
    for (const Node* node : nodes_) {
      std::vector<const Fact*> inputs;
      inputs.reserve(node->inputs.size());
      for (const Value* input : node->inputs)
        inputs.push_back(input == nullptr ? nullptr : input->is_constant() ? &input->fact : &facts.at(input));
      Fact& result = facts[node->output()] = {.type = node->output()->fact.type};
      node->op->infer_shapes({inputs, {&result, 1}});
      evaluate(*node->op, inputs, {&result, 1});
    }
    const Tensor& results = facts.at(nodes_.back()->output()).constant;
    ByteMap map;
    map.type = results.type();
    std::copy_n(static_cast<const uint8_t*>(results.data()), entries, map.table.begin());
    return map;
  }

  /// All that the table stands for.
  std::vector<Node*> nodes(const Value* root) const {
    std::vector<Node*> all = nodes_;
    for (const Value* source : sources_) {
      if (source != root) all.push_back(source->producer);
    }
    return all;
  }

 private:
  /// This bounds the search from each QuantizeLinear.
  static constexpr int most_nodes = 32;
  static constexpr int64_t entries = std::tuple_size_v<kernels::ByteTable>;

  /// False if the node depends on anything but bytes and single numbers.
  bool collect(Node& node) {
    if (std::ranges::count(nodes_, &node) > 0) return true;
    const bool is_element_wise =
        computes_in_float(node) && (node.op->as<Unary>() != nullptr || node.op->as<Clip>() != nullptr ||
                                    node.op->as<Binary>() != nullptr);
    if (++visits_ > most_nodes || !(is_element_wise || quantization_of(node))) return false;
    const auto is_number = [](const Value* input) {
      return input == nullptr || input->fact.constant.size() == 1;
    };
    // A bound of Clip and a slope of PRelu cannot take the place of the tensor.
    const size_t tensors =
        as_binary(node).value_or(kernels::Elementwise::Op::prelu) != kernels::Elementwise::Op::prelu ? 2 : 1;
    if (std::all_of(node.inputs.begin(), node.inputs.end(), is_number)) return false;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      Value* const input = node.inputs[i];
      if (is_number(input)) continue;
      if (i >= tensors || input->is_constant()) return false;
      if (is_8_bit_integer(input->fact.type)) {
        if (std::ranges::count(sources_, input) == 0) sources_.push_back(input);
      } else if (input->producer == nullptr || !collect(*input->producer)) {
        return false;
      }
    }
    nodes_.push_back(&node);
    return true;
  }

  std::vector<Node*> nodes_;  // each after those that it reads
  std::vector<Value*> sources_;
  int visits_ = 0;
  bool is_closed_;
  size_t rank_;
};

bool fuse_byte_map(Graph& graph, Node& quantize) {
  Formula formula(quantize);
  Value* const root = formula.find_root();
  if (root == nullptr) return false;
  fuse_nodes(graph, quantize, formula.nodes(root), quantize.input(0)->producer->name,
             std::make_shared<ByteMap>(formula.tabulate(root)), {root});
  return true;
}

/// False if one is known to be stretched, which the float32 kernel does without a copy.
bool may_be_alike(const Fact& a, const Fact& b) {
  const auto alike = [](Dim first, Dim second) { return first.is(1) == second.is(1); };
  return a.ranked && b.ranked &&
         std::equal(a.shape.begin(), a.shape.end(), b.shape.begin(), b.shape.end(), alike);
}

void fuse_requantize(Graph& graph, Node& quantize) {
  Requantize op;
  op.result = quantization_of(quantize).value();
  std::vector<Node*> nodes{&quantize};
  const auto previous = [&] {
    const Value* value = nodes.front()->input(0);
    return value->only_reader() != nullptr ? value->producer : nullptr;
  };
  if (const auto activation = previous() != nullptr ? as_activation(*previous()) : std::nullopt) {
    op.activation = *activation;
    nodes.insert(nodes.begin(), previous());
  }
  Node* const core = previous();
  const auto binary = core != nullptr ? as_binary(*core) : std::nullopt;
  if (!binary || binary == kernels::Elementwise::Op::prelu ||
      !may_be_alike(core->input(0)->fact, core->input(1)->fact))
    return;
  const auto a = dequantized_from(core->input(0)), b = dequantized_from(core->input(1));
  if (!a || !b) return;
  op.op = *binary;
  op.a = *a;
  op.b = *b;
  Node *const first = core->input(0)->producer, *const second = core->input(1)->producer;
  nodes.insert(nodes.end(), {core, first, second});
  fuse_nodes(graph, quantize, nodes, core->name, std::make_shared<Requantize>(op),
             {first->input(0), second->input(0)});
}

/// The product that computes these bytes for one node alone, if its epilogue has room for more.
const IntegerFused* open_product(const Value* bytes) {
  const auto* product = bytes->only_reader() != nullptr ? made_by<IntegerFused>(bytes) : nullptr;
  return product != nullptr && product->quantization && !product->sum ? product : nullptr;
}

template <class T>
void extend_producer(Graph& graph, Node& node, Node* producer, T op, std::vector<Value*> inputs) {
  fuse_nodes(graph, node, {&producer, 1}, producer->name, std::make_shared<T>(std::move(op)),
             std::move(inputs));
}

void absorb_map(Graph& graph, Node& node, const ByteMap& map) {
  const Value* x = node.input(0);
  if (const IntegerFused* product = open_product(x)) {
    IntegerFused extended = *product;
    extended.floats.label += "+Table";
    extended.map = product->map ? map.after(*product->map) : map;
    extend_producer(graph, node, x->producer, std::move(extended), x->producer->inputs);
  } else if (const auto* first = made_by<ByteMap>(x); first != nullptr && x->only_reader() != nullptr) {
    extend_producer(graph, node, x->producer, map.after(*first), x->producer->inputs);
  }
}

void absorb_sum(Graph& graph, Node& node, Requantize sum) {
  const Dims& shape = node.input(0)->fact.shape;
  if (!sum.is_plain_sum() || shape != node.input(1)->fact.shape ||
      std::ranges::any_of(shape, &Dim::is_unknown))
    return;
  // Of two products the later one, so that the order of the nodes stays.
  const bool takes_second = open_product(node.input(1)) != nullptr &&
                            (open_product(node.input(0)) == nullptr || node.input(1)->id > node.input(0)->id);
  const Value* own = node.input(takes_second ? 1 : 0);
  if (open_product(own) == nullptr) return;
  if (takes_second) std::swap(sum.a, sum.b);
  IntegerFused extended = *open_product(own);
  extended.floats.label += "+Add";
  extended.sum = sum;
  std::vector<Value*> inputs = own->producer->inputs;
  inputs[IntegerFused::added_bytes] = node.input(takes_second ? 0 : 1);
  extend_producer(graph, node, own->producer, std::move(extended), std::move(inputs));
}

}  // namespace

// Each step removes only the node that it is given, and earlier ones.
void fuse_between_bytes(Graph& graph) {
  for (auto next = graph.nodes().begin(); next != graph.nodes().end();) {
    Node& node = *next++;
    if (node.op->as<QuantizeLinear>() == nullptr || !quantization_of(node)) continue;
    if (!fuse_byte_map(graph, node)) fuse_requantize(graph, node);
  }
  for (auto next = graph.nodes().begin(); next != graph.nodes().end();) {
    Node& node = *next++;
    if (const auto* map = node.op->as<ByteMap>()) {
      absorb_map(graph, node, *map);
    } else if (const auto* sum = node.op->as<Requantize>()) {
      absorb_sum(graph, node, *sum);
    }
  }
}

}  // namespace plait::cpu
