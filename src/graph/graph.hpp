// The one IR: nodes in an order in which they can run, joined by values. Adding a node runs its rules, so
// every value always carries a fact.
#pragma once

#include <deque>
#include <list>
#include <map>
#include <string>
#include <vector>

#include "graph/op.hpp"

namespace plait {

class Attributes;
struct Node;

struct Value {
  /// Its name in the file. A value that a rewrite made has none, unless it replaced one that had.
  std::string name;
  Fact fact;
  Node* producer = nullptr;    ///< null for inputs and constants
  std::vector<Node*> readers;  ///< once per use, in no order
  bool is_output = false;
  size_t id = 0;  ///< below Graph::value_count()
  /// For each of `readers`, which of its inputs this is. With Node::reader_positions it lets the graph drop a
  /// use without a search, which would be quadratic for a constant that every layer reads.
  std::vector<size_t> reader_inputs;

  bool is_constant() const { return static_cast<bool>(fact.constant); }
  /// The node that may absorb this value: null if it has another use, or is an output of the graph.
  Node* only_reader() const { return readers.size() == 1 && !is_output ? readers[0] : nullptr; }
};

struct Node {
  std::string name;
  OpPtr op;
  std::vector<Value*> inputs;   ///< null for an omitted one
  std::vector<Value*> outputs;  ///< never null; an omitted one has no name and no readers
  /// The nodes of the file that a rewrite merged into this one, as (name, operator); empty if it stands for
  /// itself.
  std::vector<std::pair<std::string, std::string>> origins;
  /// The attributes that `op` was parsed from, for plug-ins; null if a rewrite made the operator.
  std::shared_ptr<const Attributes> attributes;
  /// In a device's partition: shape arithmetic, which the planner computes while it specialises.
  bool on_host = false;
  std::list<Node>::iterator position;
  std::vector<size_t> reader_positions;  ///< for each input, where this use stands in its `readers`

  /// Null if it is omitted.
  Value* input(size_t index) const { return index < inputs.size() ? inputs[index] : nullptr; }
  Value* output(size_t index = 0) const { return outputs[index]; }
  /// Records that this node now does the work of `other` too.
  void absorb(const Node& other);
  /// Such as "node 'conv1' (Conv)", for messages.
  std::string label() const;
};

class Graph {
 public:
  Graph() = default;
  Graph(Graph&&) = default;  // NOLINT(performance-noexcept-move-constructor): moving a deque allocates
  Graph& operator=(Graph&&) = default;

  /// Each unknown size becomes a symbol of its own. Sizes that share a name in the file are not trusted to be
  /// equal, since exporters reuse names carelessly.
  Value* add_input(std::string name, Fact fact);
  Value* add_constant(Tensor tensor, std::string name = {});
  void add_output(Value* value);

  /// Adds a node in front of `before`, or at the end, and infers its outputs. If a rule refuses, this throws
  /// ModelError or UnsupportedError with the node's label, and the graph is as it was.
  Node* add_node(OpPtr op, std::vector<Value*> inputs, size_t output_count = 1, std::string name = {},
                 Node* before = nullptr);

  /// For a subgraph that may never run: from now on a shape rule that refuses leaves its outputs unranked.
  void defer_shape_errors() { defers_shape_errors_ = true; }

  /// Runs the node's rules again, after its inputs have become better known.
  void refresh(Node* node);
  void set_input(Node* node, size_t index, Value* value);
  /// Makes every reader of `old`, and the graph's outputs, use `value`, which inherits the name if it has
  /// none. `value` must be computed before those readers, and not from `old`.
  void replace(Value* old, Value* value);
  /// Removes a node whose outputs are unused, and frees the constants that only it read.
  void remove(Node* node);
  /// Removes every node and frees every constant that no output depends on.
  void remove_unused();

  /// A graph of copies of some nodes, which shares their operators and constants. They are in an order in
  /// which they can run, and `inputs` are all the values, but for constants, that they read and do not
  /// compute.
  Graph subgraph(std::span<const Node* const> nodes, std::span<const Value* const> inputs,
                 std::span<const Value* const> outputs) const;
  Graph clone() const;

  std::list<Node>& nodes() { return nodes_; }
  const std::list<Node>& nodes() const { return nodes_; }
  const std::vector<Value*>& inputs() const { return inputs_; }
  /// A value may stand here twice, and may be an input or a constant. The names that callers know are kept
  /// outside the graph, by position.
  const std::vector<Value*>& outputs() const { return outputs_; }
  size_t value_count() const { return values_.size(); }

 private:
  Value* add_value(std::string name, Fact fact);
  std::vector<Fact> infer(const Node& node, size_t output_count);
  Node* insert(Node fresh, std::vector<Fact> facts, Node* before);
  void name_unknown_sizes(Fact& fact);

  std::list<Node> nodes_;
  std::deque<Value> values_;
  std::vector<Value*> inputs_;
  std::vector<Value*> outputs_;
  std::multimap<const Value*, size_t> output_positions_;  // in outputs_, which may be too long to search
  uint32_t symbol_count_ = 0;
  bool defers_shape_errors_ = false;
};

/// Runs an operator's type rule, and its shape rule if every input has a rank. Throws as they do.
void apply_rules(const Op& op, const Inference& node, bool defer_shape_errors = false);

/// Runs a node's reference kernel on inputs whose elements are known, or whose shape is all that it needs.
/// `outputs` are its inferred facts, with concrete shapes; each gains its `constant`.
void evaluate(const Op& op, std::span<const Fact* const> inputs, std::span<Fact> outputs);

/// The tensor that a fact describes completely, as a constant or through tracked values; or else a null one.
Tensor known_elements(const Fact& fact);

}  // namespace plait
