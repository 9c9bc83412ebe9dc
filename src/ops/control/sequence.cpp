// Sequences and optionals. Their operators move handles, and copy elements only to cut or join tensors.
#include "base/checked.hpp"
#include "base/checkpoint.hpp"
#include "graph/body.hpp"
#include "ops/families.hpp"
#include "ops/support/dynamic.hpp"
#include "ops/support/elements.hpp"
#include "ops/support/rules.hpp"
#include "tensor/budget.hpp"

namespace plait {
namespace {

/// The type of the items of the first input, which must be a sequence. Inputs from `positions` on are
/// indices.
DataType item_type(const Inference& node, size_t positions) {
  const Fact& input = node.input(0);
  require(input.kind == ValueKind::sequence, "input 0 is {}; expected a sequence", input);
  require_tensors(node, 1);
  require_types(node, positions, types::indices);
  return input.type;
}

void set_sequence(Fact& fact, DataType type) {
  fact.type = type;
  fact.kind = ValueKind::sequence;
}

void copy_shape(Fact& fact, const Fact& source) {
  if (source.ranked) fact.set_shape(outline(source).shape);
}

/// A position among the first input's items, or just past them if `may_be_end`.
int64_t position_in(const DynamicArguments& node, size_t index, bool may_be_end) {
  const int64_t count = std::ssize(node.input(0).items());
  const int64_t last = may_be_end ? count : count - 1;
  const int64_t position = node.has(index) ? only_integer(node.input(index), "the position") : last;
  require(position >= -count && position <= last, "position {} is out of range for a sequence of {} items",
          position, count);
  return position < 0 ? position + count : position;
}

struct SequenceEmpty final : DynamicOp {
  std::string_view name() const override { return "SequenceEmpty"; }
  void infer_types(const Inference& node) const override { set_sequence(node.output(), type); }
  void infer_shapes(const Inference& /*node*/) const override {}
  void run(const DynamicArguments& node) const override { node.output() = Tensor::sequence(type, {}); }

  DataType type = DataType::float32;
};

struct SequenceConstruct final : DynamicOp {
  std::string_view name() const override { return "SequenceConstruct"; }

  void infer_types(const Inference& node) const override {
    require_tensors(node, 0);
    set_sequence(node.output(), common_type(node, 0, types::movable));
  }

  void infer_shapes(const Inference& node) const override {
    copy_shape(node.output(), node.input(0));
    for (const Fact* item : node.inputs) widen(node.output(), *item);
  }

  void run(const DynamicArguments& node) const override {
    node.output() = Tensor::sequence(node.input(0).type(), {node.inputs.begin(), node.inputs.end()});
  }
};

/// Inputs: sequence, tensor, position.
struct SequenceInsert final : DynamicOp {
  std::string_view name() const override { return "SequenceInsert"; }

  void infer_types(const Inference& node) const override {
    set_sequence(node.output(), item_type(node, 2));
    require_type_of(node, 1, 0);
  }

  void infer_shapes(const Inference& node) const override {
    copy_shape(node.output(), node.input(0));
    widen(node.output(), node.input(1));
  }

  void run(const DynamicArguments& node) const override {
    const auto old = node.input(0).items();
    const auto position = old.begin() + position_in(node, 2, true);
    if (position == old.end()) {
      node.output() = appended(node.input(0), node.input(1));
      return;
    }
    std::vector<Tensor> items;
    items.reserve(old.size() + 1);
    items.insert(items.end(), old.begin(), position);
    items.push_back(node.input(1));
    items.insert(items.end(), position, old.end());
    node.output() = Tensor::sequence(node.input(0).type(), std::move(items));
  }
};

/// Inputs: sequence, position.
struct SequenceErase final : DynamicOp {
  std::string_view name() const override { return "SequenceErase"; }
  void infer_types(const Inference& node) const override { set_sequence(node.output(), item_type(node, 1)); }
  void infer_shapes(const Inference& node) const override { copy_shape(node.output(), node.input(0)); }

  void run(const DynamicArguments& node) const override {
    const auto old = node.input(0).items();
    std::vector<Tensor> items(old.begin(), old.end());
    items.erase(items.begin() + position_in(node, 1, false));
    node.output() = Tensor::sequence(node.input(0).type(), std::move(items));
  }
};

/// Inputs: sequence, position.
struct SequenceAt final : DynamicOp {
  std::string_view name() const override { return "SequenceAt"; }
  void infer_types(const Inference& node) const override { node.output().type = item_type(node, 1); }
  void infer_shapes(const Inference& node) const override { copy_shape(node.output(), node.input(0)); }

  void run(const DynamicArguments& node) const override {
    node.output() = node.input(0).items()[position_in(node, 1, false)];
  }
};

struct SequenceLength final : DynamicOp {
  std::string_view name() const override { return "SequenceLength"; }

  void infer_types(const Inference& node) const override {
    item_type(node, 1);
    node.output().type = DataType::int64;
  }

  void infer_shapes(const Inference& node) const override { node.output().set_shape({}); }

  void run(const DynamicArguments& node) const override {
    node.output() = Tensor(DataType::int64, Shape());
    node.output().values<int64_t>()[0] = std::ssize(node.input(0).items());
  }
};

/// Inputs: data, and the length of every item or a list of each one's.
struct SplitToSequence final : DynamicOp {
  std::string_view name() const override { return "SplitToSequence"; }

  void infer_types(const Inference& node) const override {
    require_tensors(node, 0);
    infer_rearranged_types(node);
    node.output().kind = ValueKind::sequence;
  }

  void infer_shapes(const Inference& node) const override {
    if (!node.input(0).ranked) return;
    Dims shape = outline(node.input(0)).shape;
    const size_t along = resolve_axis(axis, shape.size());
    shape[along] = node.has(1) ? Dim::unknown() : 1;
    if (!node.has(1) && !keeps_axis) shape.erase(along);
    node.output().set_shape(shape);
  }

  static std::vector<int64_t> lengths(const DynamicArguments& node, int64_t total) {
    std::vector<int64_t> result;
    const TensorView split = node.has(1) ? view_of(node.input(1)) : TensorView();
    if (split.rank() == 0) {
      const int64_t length = split ? read<int64_t>(split) : 1;
      require(length > 0, "the length of the parts is {}; expected 1 or more", length);
      const int64_t count = total / length + (total % length != 0 ? 1 : 0);
      // An empty tensor can have an axis of any length.
      require<LimitError>(count <= INT32_MAX, "it would make {} items; the limit is {}", count, INT32_MAX);
      Budget::require_room(count * sizeof(Tensor));
      result.assign(count, length);
      if (total % length != 0) result.back() = total % length;
      return result;
    }
    require(split.rank() == 1, "the lengths have shape {}; expected a scalar or a list", split.shape);
    int64_t sum = 0;
    for_each_value<int64_t>(split, all_of(split), [&](int64_t length) {
      require(length >= 0, "a length is {}; expected 0 or more", length);
      sum = checked_add(sum, length);
      result.push_back(length);
    });
    require(sum == total, "the lengths add up to {}, but the axis has size {}", sum, total);
    return result;
  }

  void run(const DynamicArguments& node) const override {
    const Shape whole = node.input(0).shape();
    const size_t along = resolve_axis(axis, whole.size());
    std::vector<Tensor> items;
    int64_t start = 0;
    for (const int64_t length : lengths(node, whole[along])) {
      checkpoint(block_size);
      Shape shape = whole;
      shape[along] = length;
      if (!node.has(1) && !keeps_axis) shape.erase(along);
      items.push_back(slice_of(node.input(0), along, start, length, shape));
      start += length;
    }
    node.output() = Tensor::sequence(node.input(0).type(), std::move(items));
  }

  int64_t axis = 0;
  bool keeps_axis = true;
};

struct ConcatFromSequence final : DynamicOp {
  std::string_view name() const override { return "ConcatFromSequence"; }
  void infer_types(const Inference& node) const override { node.output().type = item_type(node, 1); }

  void infer_shapes(const Inference& node) const override {
    if (!node.input(0).ranked) return;
    Dims shape = node.input(0).shape;
    const size_t along = resolve_axis(axis, shape.size() + (new_axis ? 1 : 0));
    if (new_axis) shape.insert(along, 1);
    shape[along] = Dim::unknown();
    node.output().set_shape(shape);
  }

  void run(const DynamicArguments& node) const override {
    const auto items = node.input(0).items();
    require(!items.empty(), "the sequence is empty");
    const Shape first = items[0].shape();
    const size_t along = resolve_axis(axis, first.size() + (new_axis ? 1 : 0));
    const auto length_of = [&](const Tensor& item) { return new_axis ? 1 : item.shape()[along]; };
    int64_t total = 0;
    for (const Tensor& item : items) {
      Shape shape = item.shape();
      if (!new_axis && shape.size() == first.size()) shape[along] = first[along];
      require(shape == first, "cannot join {} with {} along axis {}", first, Shape(item.shape()), axis);
      total = checked_add(total, length_of(item));
    }
    Shape shape = first;
    if (new_axis) shape.insert(along, 1);
    shape[along] = total;
    node.output() = Tensor(node.input(0).type(), shape);
    int64_t start = 0;
    for (const Tensor& item : items) {
      copy_into(node.output(), along, start, length_of(item), item);
      start += length_of(item);
    }
    node.output() = with_own_text(std::move(node.output()));
  }

  int64_t axis = 0;
  bool new_axis = false;
};

/// Gives its input as it is, but for whether the graph takes it to be optional.
struct Rewrap final : DynamicOp {
  enum class Kind { identity, wrap, unwrap };
  explicit Rewrap(Kind kind) : kind(kind) {}

  std::string_view name() const override {
    if (kind == Kind::identity) return "Identity";
    return kind == Kind::wrap ? "Optional" : "OptionalGetElement";
  }

  void infer_types(const Inference& node) const override {
    const Fact& input = node.input(0);
    require(kind != Kind::wrap || !is_optional(input.kind), "its input is an optional already");
    node.output() = {.type = input.type,
                     .kind = kind == Kind::identity ? input.kind
                             : kind == Kind::wrap   ? optional_of(input.kind)
                                                    : content_of(input.kind)};
  }

  void infer_shapes(const Inference& node) const override { copy_shape(node.output(), node.input(0)); }

  void run(const DynamicArguments& node) const override {
    require(kind != Kind::unwrap || node.has(0), "the optional holds nothing");
    node.output() = node.input(0);
  }

  Kind kind;
};

struct EmptyOptional final : DynamicOp {
  std::string_view name() const override { return "Optional"; }

  void infer_types(const Inference& node) const override {
    node.output() = {.type = type, .kind = optional_of(content)};
  }

  void infer_shapes(const Inference& /*node*/) const override {}
  void run(const DynamicArguments& node) const override { node.output() = {}; }

  DataType type = DataType::undefined;
  ValueKind content = ValueKind::tensor;
};

struct OptionalHasElement final : DynamicOp {
  std::string_view name() const override { return "OptionalHasElement"; }
  void infer_types(const Inference& node) const override { node.output().type = DataType::boolean; }
  void infer_shapes(const Inference& node) const override { node.output().set_shape({}); }

  void run(const DynamicArguments& node) const override {
    node.output() = Tensor(DataType::boolean, Shape());
    node.output().values<bool>()[0] = node.has(0);
  }
};

OpPtr parse_empty(Attributes& attributes) {
  SequenceEmpty op;
  op.type = static_cast<DataType>(attributes.take_or("dtype", static_cast<int64_t>(op.type)));
  require<UnsupportedError>(size_of(op.type) != 0, "tensors of type {} are not supported", op.type);
  return make_op(op);
}

OpPtr parse_split_to_sequence(Attributes& attributes) {
  SplitToSequence op;
  op.axis = attributes.take_or("axis", op.axis);
  op.keeps_axis = attributes.take_flag("keepdims", true);
  return make_op(op);
}

OpPtr parse_concat_from_sequence(Attributes& attributes) {
  ConcatFromSequence op;
  op.axis = attributes.take_required<int64_t>("axis");
  op.new_axis = attributes.take_flag("new_axis");
  return make_op(op);
}

constexpr OpEntry sequence_entries[] = {
    {"ConcatFromSequence", parse_concat_from_sequence},
    {"Optional", plain<Rewrap, Rewrap::Kind::wrap>},
    {"OptionalGetElement", plain<Rewrap, Rewrap::Kind::unwrap>},
    {"OptionalHasElement", plain<OptionalHasElement>, 0, 1},
    {"SequenceAt", plain<SequenceAt>, 2, 2},
    {"SequenceConstruct", plain<SequenceConstruct>, 1, OpEntry::many},
    {"SequenceEmpty", parse_empty, 0, 0},
    {"SequenceErase", plain<SequenceErase>, 1, 2},
    {"SequenceInsert", plain<SequenceInsert>, 2, 3},
    {"SequenceLength", plain<SequenceLength>},
    {"SplitToSequence", parse_split_to_sequence, 1, 2},
};

}  // namespace

extern constinit const OpTable sequence_ops{sequence_entries};

OpPtr make_empty_optional(DataType type, ValueKind content) {
  EmptyOptional op;
  op.type = type;
  op.content = content;
  return make_op(op);
}

OpPtr make_container_identity() { return make_op(Rewrap(Rewrap::Kind::identity)); }

}  // namespace plait
