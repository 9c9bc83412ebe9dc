#include "ops/text/on_strings.hpp"

#include "base/checkpoint.hpp"
#include "ops/families.hpp"
#include "ops/movement/reshape.hpp"
#include "ops/support/rules.hpp"
#include "ops/text/unicode.hpp"
#include "tensor/budget.hpp"

namespace plait {
namespace {

class OnStrings final : public DynamicOp {
 public:
  explicit OnStrings(OpPtr op) : op_(std::move(op)) {}

  std::string_view name() const override { return op_->name(); }

  void infer_types(const Inference& node) const override {
    require_tensors(node, 0);
    op_->infer_types(node);
  }

  void infer_shapes(const Inference& node) const override {
    if (std::ranges::all_of(node.inputs, [](const Fact* input) { return input == nullptr || input->ranked; }))
      op_->infer_shapes(node);
  }

  void run(const DynamicArguments& node) const override {
    const size_t count = node.inputs.size();
    std::vector<Fact> facts(count + node.outputs.size());
    std::vector<const Fact*> inputs(count);
    for (size_t i = 0; i < count; ++i) {
      if (node.has(i)) inputs[i] = &(facts[i] = Fact::of(node.input(i)));
    }
    const std::span<Fact> outputs = std::span(facts).subspan(count);
    op_->infer_types({inputs, outputs});
    op_->infer_shapes({inputs, outputs});
    if (op_->as<Reshape>() != nullptr) {
      node.output() = with_shape(node.input(0), outputs[0].concrete_shape().value());
      return;
    }
    evaluate(*op_, inputs, outputs);
    for (size_t i = 0; i < outputs.size(); ++i)
      node.output(i) = with_own_text(std::move(outputs[i].constant));
  }

 private:
  OpPtr op_;
};

}  // namespace

OpPtr on_strings(OpPtr op) { return make_op(OnStrings(std::move(op))); }

Tensor string_list(const std::vector<std::string>& strings) {
  Tensor list = Tensor::strings(Shape{std::ssize(strings)},
                                std::vector<std::string_view>(strings.begin(), strings.end()));
  require_utf8(list);
  return list;
}

void StringList::end_element() {
  checkpoint(16);
  Budget::require_room(text_.size());
  ends_.push_back(text_.size());
}

Tensor StringList::to_tensor(const Shape& shape) const {
  Tensor tensor(DataType::string, shape);
  size_t start = 0;
  for (size_t i = 0; i < ends_.size(); start = ends_[i++])
    tensor.values<std::string_view>()[i] = std::string_view(text_).substr(start, ends_[i] - start);
  return with_own_text(std::move(tensor));
}

Tensor padded_lists(Shape shape, std::span<const std::string_view> parts, std::span<const size_t> ends,
                    std::string_view padding) {
  size_t longest = 0, start = 0;
  for (const size_t end : ends) longest = std::max(longest, end - std::exchange(start, end));
  shape.push_back(static_cast<int64_t>(longest));
  Tensor tensor(DataType::string, shape);
  std::string_view* row = tensor.values<std::string_view>().data();
  start = 0;
  for (const size_t end : ends) {
    checkpoint(static_cast<int64_t>(longest));
    std::fill(std::copy(parts.data() + std::exchange(start, end), parts.data() + end, row), row + longest,
              padding);
    row += longest;
  }
  return with_own_text(std::move(tensor));
}

void require_strings(const Inference& node) {
  require_tensors(node, 0);
  require_types(node, 0, types::only_string);
}

void infer_listed_shape(const Inference& node) {
  if (!node.input(0).ranked) return;
  Dims shape = node.input(0).shape;
  shape.push_back(Dim::unknown());
  node.output().set_shape(shape);
}

}  // namespace plait
