#include "ops/custom.hpp"

#include <algorithm>
#include <cfenv>
#include <cstring>

namespace plait {
namespace {

// A user's code starts from C's default floating-point mode, and no change that it makes outlasts the call.
class DefaultFloatMode {
 public:
  DefaultFloatMode() {
    std::fegetenv(&outer_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatMode() { std::fesetenv(&outer_); }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;

 private:
  std::fenv_t outer_{};
};

TensorInfo describe(const std::string& name, const Fact* fact) {
  if (fact == nullptr) return {};
  TensorInfo info{name, fact->type};
  if (!fact->ranked) return info;
  std::vector<Dimension>& sizes = info.shape.emplace(fact->rank());
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (fact->shape[axis].is_constant()) sizes[axis] = fact->shape[axis].value();
  }
  return info;
}

bool fulfils(const Fact& found, const Fact& promised) {
  if (found.type != promised.type) return false;
  if (!found.ranked || !promised.ranked) return true;
  return std::equal(found.shape.begin(), found.shape.end(), promised.shape.begin(), promised.shape.end(),
                    may_equal);
}

// Arenas are reused and inputs must not change, while a function may keep its arguments or write to them.
Tensor copy_of(const TensorView& view) {
  return view ? Tensor::borrow(view.type, view.shape, view.data).clone() : Tensor();
}

}  // namespace

Custom::Custom(std::shared_ptr<const Registration> registration, Call attributes,
               std::span<Value* const> inputs, size_t output_count, std::string label)
    : registration_(std::move(registration)), attributes_(std::move(attributes)), label_(std::move(label)) {
  std::vector<const Fact*> facts;
  for (const Value* input : inputs) {
    input_names_.push_back(input != nullptr ? input->name : "");
    facts.push_back(input != nullptr ? &input->fact : nullptr);
  }
  promised_ = ask_rule(facts, output_count);
}

std::string_view Custom::name() const { return registration_->name; }

// A plain Error: the fault is neither the model's nor an input's.
void Custom::refuse(std::string_view what) const { fail<Error>("{}: {}", label_, what); }

Fact Custom::to_fact(const TensorInfo& info, size_t index) const {
  if (size_of(info.dtype) == 0) {
    refuse(fmt::format("its rule gives output {} the type {}, which plait cannot hold", index, info.dtype));
  }
  Fact fact{.type = info.dtype, .ranked = info.shape.has_value()};
  for (const Dimension& size : info.shape.value_or(std::vector<Dimension>())) {
    const auto* const number = std::get_if<int64_t>(&size);
    if (number != nullptr && *number < 0)
      refuse(fmt::format("its rule gives output {} the negative size {}", index, *number));
    fact.shape.push_back(number != nullptr ? Dim(*number) : Dim::unknown());
  }
  return fact;
}

std::vector<Fact> Custom::ask_rule(std::span<const Fact* const> inputs, size_t output_count) const {
  std::vector<TensorInfo> infos;
  infos.reserve(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) infos.push_back(describe(input_names_[i], inputs[i]));
  if (registration_->rule) {
    const DefaultFloatMode mode;
    infos = registration_->rule(infos, attributes_);
  } else {
    if (inputs.empty() || inputs[0] == nullptr) refuse("it has no first input, so its operator needs a rule");
    infos.assign(output_count, TensorInfo(infos[0]));
  }
  if (infos.size() < output_count)
    refuse(fmt::format("it has {} outputs, but its rule describes {}", output_count, infos.size()));
  std::vector<Fact> facts;
  facts.reserve(infos.size());
  for (size_t i = 0; i < infos.size(); ++i) facts.push_back(to_fact(infos[i], i));
  return facts;
}

void Custom::infer_types(const Inference& node) const {
  for (size_t i = 0; i < node.outputs.size(); ++i) node.output(i).type = promised_[i].type;
}

void Custom::infer_shapes(const Inference& node) const {
  const bool concrete = std::all_of(node.inputs.begin(), node.inputs.end(), [](const Fact* input) {
    return input == nullptr || input->concrete_shape().has_value();
  });
  const std::vector<Fact> found = concrete ? ask_rule(node.inputs, node.outputs.size()) : promised_;
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (!fulfils(found[i], promised_[i])) {
      refuse(fmt::format("its rule gives output {} as {}, but gave {} when the model was loaded", i, found[i],
                         promised_[i]));
    }
    if (concrete && !found[i].concrete_shape()) {
      refuse(fmt::format("its rule leaves output {} open, as {}, though the inputs' shapes are known", i,
                         found[i]));
    }
    if (found[i].ranked) node.output(i).set_shape(found[i].shape);
  }
}

void Custom::compute(const Arguments& node) const {
  Call call{.keywords = attributes_.keywords};
  for (const TensorView& input : node.inputs) call.add(copy_of(input));
  const DefaultFloatMode mode;
  const Any returned = registration_->function.call(call);

  const auto results =
      returned.is<Any::List>() ? std::span(returned.as<Any::List>()) : std::span(&returned, 1);
  if (results.size() != promised_.size()) {
    refuse(fmt::format("its function returned {} results; expected {}", results.size(), promised_.size()));
  }
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (!node.wants(i)) continue;
    if (!results[i].is<Tensor>())
      refuse(fmt::format("its function returned {} for output {}; expected a tensor", results[i].kind(), i));
    const TensorView result = view_of(results[i].as<Tensor>());
    const TensorView& output = node.output(i);
    if (result.type != output.type || result.shape != output.shape) {
      refuse(fmt::format("its function returned {}{} for output {}, but its rule gives {}{}", result.type,
                         result.shape, i, output.type, output.shape));
    }
    if (output.size() != 0) std::memcpy(output.data, result.data, output.bytes());
  }
}

}  // namespace plait
