#include "ops/math/einsum.hpp"

#include "ops/families.hpp"
#include "ops/support/arithmetic.hpp"
#include "ops/support/rules.hpp"
#include "ops/support/walk.hpp"

namespace plait {
namespace {

using Labels = Einsum::Labels;
using Binding = Einsum::Binding;

/// In a parsed term, this one character stands for the ellipsis.
constexpr char ellipsis = '.';

Labels expand(std::string_view term, size_t ellipsis_rank) {
  Labels labels;
  for (const char letter : term) {
    if (letter != ellipsis) labels.push_back(letter);
    for (size_t axis = ellipsis_rank; letter == ellipsis && axis-- > 0;) labels.push_back(axis);
  }
  return labels;
}

Walk walk_over(const Labels& labels, const Binding& binding, const Arguments& node) {
  Shape shape;
  for (const uint8_t label : labels) shape.push_back(binding.sizes[label].value());
  const auto steps = [&](size_t i) {
    Strides result(labels.size(), 0);
    if (!node.has(i)) return result;
    const Strides strides = stretched(node.input(i).shape, node.input(i).shape);
    for (size_t axis = 0; axis < strides.size(); ++axis) {
      const uint8_t* const found = std::find(labels.begin(), labels.end(), binding.inputs[i][axis]);
      if (found != labels.end()) result[found - labels.begin()] += strides[axis];
    }
    return result;
  };
  return {shape, {steps(0), steps(1), steps(2), steps(3)}};
}

bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

std::string parse_term(std::string_view text) {
  std::string term(text);
  const size_t dots = term.find("...");
  if (dots != std::string::npos) term.erase(dots, 3);
  require(std::all_of(term.begin(), term.end(), is_letter),
          "the equation's term '{}' is not letters with at most one ellipsis", text);
  if (dots != std::string::npos) term.insert(dots, 1, ellipsis);
  return term;
}

OpPtr parse_einsum(Attributes& attributes) {
  auto equation = attributes.take_required<std::string>("equation");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const std::string_view left = std::string_view(equation).substr(0, arrow);
  Einsum op;
  for (size_t start = 0; start <= left.size();) {
    const size_t end = std::min(left.find(',', start), left.size());
    op.terms.push_back(parse_term(left.substr(start, end - start)));
    start = end + 1;
  }
  if (arrow == std::string::npos) {
    op.result.push_back(ellipsis);
    for (char letter = 'A'; letter <= 'z'; ++letter) {
      if (is_letter(letter) && std::count(left.begin(), left.end(), letter) == 1) op.result += letter;
    }
    return make_op(op);
  }
  op.result = parse_term(std::string_view(equation).substr(arrow + 2));
  for (const char letter : op.result) {
    require(letter == ellipsis ||
                (left.find(letter) != left.npos && op.result.find(letter) == op.result.rfind(letter)),
            "the output of '{}' names '{}' twice, or no input has it", equation, letter);
  }
  return make_op(op);
}

constexpr OpEntry einsum_entries[] = {{"Einsum", parse_einsum, 1, OpEntry::many}};

}  // namespace

extern constinit const OpTable einsum_ops{einsum_entries};

std::string_view Einsum::name() const { return "Einsum"; }

void Einsum::infer_types(const Inference& node) const {
  require(node.inputs.size() == terms.size(), "the equation has {} terms, but the node has {} inputs",
          terms.size(), node.inputs.size());
  require<UnsupportedError>(terms.size() <= Walk::max_operands, "more than {} inputs are not supported",
                            Walk::max_operands);
  node.output().type = common_type(node, 0, types::numbers);
}

Binding Einsum::bind(FunctionRef<Dims(size_t)> shape_of) const {
  Binding binding;
  binding.sizes.fill(1);
  std::array<bool, label_count> used{};
  size_t ellipsis_rank = 0;
  for (size_t i = 0; i < terms.size(); ++i) {
    const Dims shape = shape_of(i);
    const size_t letters = expand(terms[i], 0).size();
    require(letters == terms[i].size() ? shape.size() == letters : shape.size() >= letters,
            "input {} has shape {}, but its term names {} axes", i, shape, letters);
    ellipsis_rank = std::max(ellipsis_rank, shape.size() - letters);
    const Labels& labels = binding.inputs[i] = expand(terms[i], shape.size() - letters);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      Dim& size = binding.sizes[labels[axis]];
      const Dim first = shape[std::find(labels.begin(), labels.end(), labels[axis]) - labels.begin()];
      require(
          may_equal(first, shape[axis]) && (size.is(1) || shape[axis].is(1) || may_equal(size, shape[axis])),
          "axis {} of input {} has size {}; its label has size {} elsewhere", axis, i, shape[axis], size);
      size = broadcast({size}, {shape[axis]})[0];
      used[labels[axis]] = true;
    }
  }
  binding.output = expand(result, ellipsis_rank);
  for (const uint8_t label : binding.output) used[label] = false;
  for (size_t label = 0; label < label_count; ++label) {
    if (used[label]) binding.summed.push_back(label);
  }
  return binding;
}

void Einsum::infer_shapes(const Inference& node) const {
  const Binding binding = bind([&](size_t i) { return node.input(i).shape; });
  Dims shape;
  for (const uint8_t label : binding.output) shape.push_back(binding.sizes[label]);
  node.output().set_shape(shape);
}

void Einsum::compute(const Arguments& node) const {
  const Binding binding = bind([&](size_t i) { return to_dims(node.input(i).shape); });
  const Walk outputs = walk_over(binding.output, binding, node),
             summed = walk_over(binding.summed, binding, node);
  with_wide_type(node.output().type, [&]<class T>(T) {
    outputs.for_each_element([&](int64_t offset, const Walk::Offsets& firsts) {
      T sum = 0;
      summed.for_each_run([&](const Walk::Run& run) {
        WideBlock<T> products, factors;
        load(node.input(0), run.operands[0].moved(firsts[0]), products.data());
        for (size_t i = 1; i < terms.size(); ++i) {
          load(node.input(i), run.operands[i].moved(firsts[i]), factors.data());
          for (int64_t k = 0; k < run.dense.count; ++k) products[k] = times(products[k], factors[k]);
        }
        for (int64_t k = 0; k < run.dense.count; ++k) sum = plus(sum, products[k]);
      });
      write(node.output(), offset, sum);
    });
  });
}

}  // namespace plait
