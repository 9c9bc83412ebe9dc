// Loop and Scan: a body runs again and again, carries some values along, and has others stacked.
#include <cstring>
#include <utility>

#include "graph/body.hpp"
#include "ops/control/flow.hpp"
#include "ops/support/rules.hpp"
#include "ops/support/walk.hpp"

namespace plait {
namespace {

using Facts = Flow::Facts;

/// Values of one shape, side by side along a new axis.
class Stack {
 public:
  Stack(int64_t axis, int64_t length) : axis_(axis), length_(length) {}

  bool is_started() const { return static_cast<bool>(whole_); }
  /// A stack of strings gives a copy, which owns its text.
  Tensor whole() const { return texts_.empty() ? whole_ : whole_.clone(); }
  int64_t length() const { return length_; }

  /// Positions that are never put hold zeros if `padded`.
  void start(DataType type, const Shape& item, bool padded) {
    item_ = item;
    Shape shape = item;
    along_ = resolve_axis(axis_, item.size() + 1);
    shape.insert(along_, length_);
    whole_ = Tensor(type, shape);
    if (padded) std::memset(whole_.data(), 0, whole_.bytes());
  }

  void put(int64_t position, const Tensor& item, bool padded = false) {
    const Shape shape = item.shape();
    if (!whole_) start(item.type(), shape, padded);
    require(shape == item_, "a value to stack has shape {} in one iteration and {} in another", item_, shape);
    copy_into(whole_, along_, position, 1, item);
    if (item.type() == DataType::string) texts_.push_back(item);
  }

  /// Only along axis 0.
  void resize(int64_t length) {
    if (std::exchange(length_, length) == length || !whole_) return;
    const Tensor old = whole_;
    start(old.type(), item_, false);
    std::memcpy(whole_.data(), old.data(), std::min(old.bytes(), whole_.bytes()));
  }

 private:
  int64_t axis_, length_;
  size_t along_ = 0;
  Shape item_;
  Tensor whole_;
  std::vector<Tensor> texts_;  // the items whose text the strings point to
};

/// What the body would give for these tensors, which are its inputs but for those that `adjust` corrects.
template <class Adjust>
std::optional<Facts> would_give(const DynamicArguments& node, const Adjust& adjust) {
  const Graph* const body = node.runner->body(0);
  if (body == nullptr) return std::nullopt;
  Facts facts;
  for (size_t i = 0; i < body->inputs().size(); ++i) {
    const Fact& own = body->inputs()[i]->fact;
    facts.push_back(own.is_tensor() && node.has(i) ? Fact::of(own.type, node.input(i).shape())
                                                   : outline(own));
  }
  adjust(facts);
  try {
    return infer_outputs(*body, facts);
  } catch (const ModelError&) {
    return std::nullopt;
  }
}

/// For a stack that gets no item, the shape that one would have: as the graph was promised, and then as
/// inference finds. `added` axes from `axis` on are the stack's own. A size that neither knows is 0.
Shape absent_item(const Fact& promised, int64_t axis, size_t added, const Fact& inferred) {
  Dims dims = promised.ranked ? promised.shape : inferred.shape;
  for (size_t i = 0; promised.ranked && i < added; ++i) dims.erase(resolve_axis(axis, dims.size()));
  Shape shape(dims.size());
  for (size_t i = 0; i < dims.size(); ++i) {
    if (!dims[i].is_constant() && inferred.rank() == dims.size()) dims[i] = inferred.shape[i];
    if (dims[i].is_constant()) shape[i] = dims[i].value();
  }
  return shape;
}

void infer_stacked_type(Fact& output, const Fact& item, size_t index) {
  require(item.is_tensor(), "output {} of its body is {}; only tensors can be stacked", index, item);
  output.type = item.type;
}

void set_stacked_shape(Fact& output, const Fact& item, int64_t axis, const Dims& added) {
  if (!item.ranked) return;
  Dims shape = item.shape;
  const size_t along = resolve_axis(axis, shape.size() + 1);
  for (size_t i = 0; i < added.size(); ++i) shape.insert(along + i, added[i]);
  output.set_shape(shape);
}

void forget_shapes(std::span<Fact> facts) {
  for (Fact& fact : facts) widen(fact, {});
}

}  // namespace

std::string_view Loop::name() const { return "Loop"; }
OpPtr Loop::without_bodies() const { return strip(*this); }
Facts Loop::body_inputs(std::span<const Fact* const> inputs) const { return settle(inputs).first; }

/// A carried value may change its shape, so its fact is widened until the body keeps to it.
std::pair<Facts, std::optional<Facts>> Loop::settle(std::span<const Fact* const> inputs) const {
  // The passes of nested Loops multiply, so both are bounded; then the carried values get no rank.
  constexpr size_t max_passes = 4, max_inner_loops = 2;
  Facts facts = outlines(inputs, inputs.size());
  facts[0] = Fact::of(DataType::int64, iteration_shape);
  const std::span<Fact> carried = std::span(facts).subspan(1, first_capture - 1);  // the condition too
  if (bodies().empty()) {
    forget_shapes(carried);
    return {std::move(facts), std::nullopt};
  }
  for (size_t i = 0; i < carried.size(); ++i) carried[i].kind = bodies()[0]->inputs()[i + 1]->fact.kind;
  for (size_t pass = 0;; ++pass) {
    if (pass == max_passes || inner_loops() > max_inner_loops) forget_shapes(carried);
    std::optional<Facts> results = try_body(0, facts);
    bool changed = false;
    for (size_t i = 0; results && i < carried.size(); ++i)
      changed = widen(carried[i], (*results)[i]) || changed;
    if (!changed) return {std::move(facts), std::move(results)};
  }
}

void Loop::infer_types(const Inference& node) const {
  require_tensors(node, 0, first_carried);
  require_types(node, 0, types::indices, 1);
  require_types(node, 1, types::only_bool, 1);
  for (size_t i = 0; i <= carried_count(); ++i) {
    const Fact &taken = bodies()[0]->inputs()[i + 1]->fact, &given = body_output(i);
    require(taken.type == given.type && (taken.kind == given.kind || content_of(taken.kind) == given.kind),
            "its body takes {} as input {}, and gives {} for the next iteration", taken, i + 1, given);
    if (i > 0) node.output(i - 1) = {.type = given.type, .kind = given.kind};
  }
  for (size_t i = carried_count(); i < node.outputs.size(); ++i)
    infer_stacked_type(node.output(i), body_output(i + 1), i + 1);
}

void Loop::infer_shapes(const Inference& node) const {
  if (bodies().empty()) return;
  const auto [inputs, results] = settle(node.inputs);
  for (size_t i = 0; i < carried_count(); ++i) {
    if (inputs[first_carried + i].ranked) node.output(i).set_shape(inputs[first_carried + i].shape);
  }
  if (!results) return;
  for (size_t i = carried_count(); i < node.outputs.size(); ++i)
    set_stacked_shape(node.output(i), (*results)[i + 1], 0, {Dim::unknown()});
}

void Loop::run(const DynamicArguments& node) const {
  const int64_t most = node.has(0) ? only_integer(node.input(0), "the trip count") : INT64_MAX;
  const size_t carried = carried_count();
  std::vector<Tensor> taken(node.inputs.begin(), node.inputs.end()), made(1 + node.outputs.size());
  std::vector<Stack> stacks(node.outputs.size() - carried, Stack(0, 0));
  int64_t count = 0;
  for (; count < most && (!obeys_condition || only_integer(taken[1], "the condition") != 0); ++count) {
    taken[0] = Tensor(DataType::int64, iteration_shape);
    taken[0].values<int64_t>()[0] = count;
    node.runner->run_body(0, taken, made);
    for (size_t i = 0; i <= carried; ++i) taken[i + 1] = std::move(made[i]);
    for (size_t i = 0; i < stacks.size(); ++i) {
      // The trip count is often only a bound, and a huge one.
      if (count == stacks[i].length()) stacks[i].resize(std::min(most, 2 * count + 1));
      stacks[i].put(count, std::exchange(made[1 + carried + i], {}));
    }
  }
  for (size_t i = 0; i < carried; ++i) node.output(i) = std::move(taken[first_carried + i]);

  std::optional<Facts> absent;
  if (count == 0 && !stacks.empty())
    absent = would_give(node, [&](Facts& facts) { facts[0].set_shape(to_dims(iteration_shape)); });
  for (size_t i = 0; i < stacks.size(); ++i) {
    const Fact& promised = node.runner->output_fact(carried + i);
    if (count == 0) {
      stacks[i].start(promised.type,
                      absent_item(promised, 0, 1, absent ? (*absent)[1 + carried + i] : Fact()), false);
    }
    stacks[i].resize(count);
    node.output(carried + i) = stacks[i].whole();
  }
}

namespace {

/// Takes the batch axis, and the scanned one, from the fact of one of a Scan's inputs.
void slice_fact(const Scan& scan, size_t index, Fact& fact) {
  if (!fact.ranked) return;
  if (scan.batched) fact.shape.erase(resolve_axis(0, fact.rank()));
  if (index >= scan.state_count())
    fact.shape.erase(resolve_axis(scan.scanned[index - scan.state_count()].axis, fact.rank()));
}

Tensor item_of(const Tensor& tensor, int64_t axis, int64_t position) {
  Shape shape = tensor.shape();
  const size_t along = resolve_axis(axis, shape.size());
  shape.erase(along);
  return slice_of(tensor, along, position, 1, shape);
}

/// One run of a Scan. Without a batch axis, it is one sample.
class Scanner {
 public:
  Scanner(const Scan& scan, const DynamicArguments& node)
      : scan_(scan),
        node_(node),
        states_(scan.state_count()),
        taken_(node.inputs.begin(), node.inputs.end() - (scan.batched ? 1 : 0)),
        made_(node.outputs.size()) {
    measure();
    for (const Scan::Axis& output : scan.stacked) stacks_.emplace_back(output.axis, batch_ * length_);
  }

  void run() {
    if (scan_.batched) {
      scan_batch();
    } else {
      scan_sample(node_.inputs.subspan(states_, scan_.scanned.size()), length_, 0);
      std::move(taken_.begin(), taken_.begin() + static_cast<ptrdiff_t>(states_), node_.outputs.begin());
    }
    for (size_t i = 0; i < stacks_.size(); ++i) node_.output(states_ + i) = finish(i);
  }

 private:
  void measure() {
    for (size_t i = scan_.first_capture; i-- > 0;) {
      Shape shape = node_.input(i).shape();
      const bool is_last = i + 1 == scan_.first_capture;
      if (scan_.batched) {
        const int64_t batch = shape[resolve_axis(0, shape.size())];
        require(is_last || batch == batch_, "input {} has a batch of {}; expected {}", i + 1, batch, batch_);
        batch_ = batch;
        shape.erase(0);
      }
      if (i < states_) continue;
      const int64_t length = shape[resolve_axis(scan_.scanned[i - states_].axis, shape.size())];
      require(is_last || length == length_, "the tensors to scan have lengths {} and {}", length, length_);
      length_ = length;
    }
  }

  void scan_sample(std::span<const Tensor> sources, int64_t length, int64_t start) {
    for (int64_t step = 0; step < length; ++step) {
      const auto position = [&](const Scan::Axis& axis) { return axis.reverse ? length - 1 - step : step; };
      for (size_t i = 0; i < sources.size(); ++i)
        taken_[states_ + i] = item_of(sources[i], scan_.scanned[i].axis, position(scan_.scanned[i]));
      node_.runner->run_body(0, taken_, made_);
      for (size_t i = 0; i < states_; ++i) {
        const Shape before = taken_[i].shape(), after = made_[i].shape();
        require(before == after, "state {} changes its shape from {} to {}", i, before, after);
        taken_[i] = std::move(made_[i]);
      }
      for (size_t i = 0; i < stacks_.size(); ++i)
        stacks_[i].put(start + position(scan_.stacked[i]), std::exchange(made_[states_ + i], {}),
                       scan_.batched);
    }
  }

  void scan_batch() {
    const TensorView lengths = view_of(node_.inputs.back());
    require(!lengths || lengths.shape == Shape{batch_}, "the lengths have shape {}; expected [{}]",
            lengths.shape, batch_);
    for (size_t i = 0; i < states_; ++i) node_.output(i) = node_.input(i).clone();
    std::vector<Tensor> sources(scan_.scanned.size()), texts;
    const auto holds_text = [](const Tensor& state) { return state.type() == DataType::string; };
    for (int64_t sample = 0; sample < batch_ && (length_ > 0 || lengths); ++sample) {
      const int64_t length = lengths ? read<int64_t>(lengths, sample) : length_;
      require(length >= 0 && length <= length_, "a length is {}; expected 0 to {}", length, length_);
      for (size_t i = 0; i < states_; ++i) taken_[i] = item_of(node_.input(i), 0, sample);
      for (size_t i = 0; i < sources.size(); ++i) sources[i] = item_of(node_.input(states_ + i), 0, sample);
      scan_sample(sources, length, sample * length_);
      for (size_t i = 0; i < states_; ++i) copy_into(node_.output(i), 0, sample, 1, taken_[i]);
      std::copy_if(taken_.begin(), taken_.begin() + static_cast<ptrdiff_t>(states_),
                   std::back_inserter(texts), holds_text);
    }
    for (size_t i = 0; i < states_; ++i) {
      if (holds_text(node_.output(i))) node_.output(i) = node_.output(i).clone();
    }
  }

  Tensor finish(size_t index) {
    Stack& stack = stacks_[index];
    if (!stack.is_started()) {
      const auto absent = would_give(node_, [&](Facts& facts) {
        for (size_t i = 0; i < scan_.first_capture; ++i) slice_fact(scan_, i, facts[i]);
      });
      const Fact& promised = node_.runner->output_fact(states_ + index);
      const Shape item = absent_item(promised, scan_.stacked[index].axis, scan_.batched ? 2 : 1,
                                     absent ? (*absent)[states_ + index] : Fact());
      stack.start(promised.type, item, true);
    }
    if (!scan_.batched) return stack.whole();
    Shape shape = stack.whole().shape();
    shape[0] = length_;
    shape.insert(0, batch_);
    return slice_of(stack.whole(), 0, 0, stack.length(), shape);
  }

  const Scan& scan_;
  const DynamicArguments& node_;
  size_t states_;
  int64_t batch_ = 1, length_ = 0;
  std::vector<Tensor> taken_, made_;
  std::vector<Stack> stacks_;
};

}  // namespace

std::string_view Scan::name() const { return "Scan"; }
OpPtr Scan::without_bodies() const { return strip(*this); }
void Scan::run(const DynamicArguments& node) const { Scanner(*this, node).run(); }

Facts Scan::body_inputs(std::span<const Fact* const> inputs) const {
  require_tensors({inputs, {}}, 0, first_capture);
  Facts facts = outlines(inputs, inputs.size() - (batched ? 1 : 0));
  for (size_t i = 0; i < first_capture; ++i) {
    try {
      slice_fact(*this, i, facts[i]);
    } catch (const Invalid&) {
      widen(facts[i], {});  // the node may lie in a branch that is never taken
    }
  }
  return facts;
}

void Scan::infer_types(const Inference& node) const {
  if (batched) {
    require_tensors(node, node.inputs.size() - 1);
    require_types(node, node.inputs.size() - 1, types::indices);
  }
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    infer_stacked_type(node.output(i), body_output(i), i);
    if (i < state_count() && body_output(i).type != node.input(i).type)
      fail("state {} changes its type from {} to {}", i, node.input(i).type, body_output(i).type);
  }
}

void Scan::infer_shapes(const Inference& node) const {
  if (bodies().empty()) return;
  for (size_t i = 0; i < first_capture; ++i) {
    Fact fact = node.input(i);
    if (i < state_count() && fact.ranked) node.output(i).set_shape(fact.shape);
    slice_fact(*this, i, fact);
  }
  const auto results = try_body(0, body_inputs(node.inputs));
  if (!results) return;
  const Fact& source = node.input(state_count());
  Dims added(batched ? 2 : 1, Dim::unknown());
  if (source.ranked) added = batched ? source.shape.slice(0, 2) : Dims{source.dim(scanned[0].axis)};
  for (size_t i = state_count(); i < node.outputs.size(); ++i)
    set_stacked_shape(node.output(i), (*results)[i], stacked[i - state_count()].axis, added);
}

}  // namespace plait
