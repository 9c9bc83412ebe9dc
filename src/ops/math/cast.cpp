#include "ops/math/cast.hpp"

#include "ops/families.hpp"
#include "ops/support/rules.hpp"
#include "ops/support/walk.hpp"

namespace plait {
namespace {

DataType take_target(Attributes& attributes) {
  require(attributes.has("to"), "the required attribute 'to' is missing");
  return take_type(attributes, "to");
}

OpPtr parse_cast(Attributes& attributes) {
  Cast op(take_target(attributes));
  op.rounding = {attributes.take_flag("saturate", true),
                 attributes.take_choice<NarrowRounding::Mode>("round_mode", {"up", "down", "nearest"})};
  return make_op(op);
}

OpPtr parse_bit_cast(Attributes& attributes) { return make_op(BitCast(take_target(attributes))); }

constexpr OpEntry cast_entries[] = {{"Cast", parse_cast}, {"BitCast", parse_bit_cast}};

}  // namespace

extern constinit const OpTable cast_ops{cast_entries};

DataType take_type(Attributes& attributes, std::string_view name, DataType fallback) {
  const auto number = attributes.take<int64_t>(name);
  if (!number) return fallback;
  const auto type = static_cast<DataType>(*number);
  require(*number > 0 && *number <= INT32_MAX && name_of(type) != "unknown",
          "attribute '{}' is {}, which is not an element type", name, *number);
  require<UnsupportedError>(size_of(type) != 0, "a result of type {} is not supported", type);
  return type;
}

Value* narrow_matrix_behind(const Value* value) {
  const Node* node = value->producer;
  if (node == nullptr || node->op->as<Cast>() == nullptr || value->fact.type != DataType::float32)
    return nullptr;
  const Fact& source = node->input(0)->fact;
  return is_half(source.type) && source.constant.size() > 0 && source.rank() == 2 ? node->input(0) : nullptr;
}

std::string_view Cast::name() const { return "Cast"; }

void Cast::infer_types(const Inference& node) const {
  require_types(node, 0, types::castable);
  node.output().type = to;
}

void Cast::infer_shapes(const Inference& node) const {
  node.output().set_shape(node.input(0).shape);
  if (const Integers values(node.input(0)); values) {
    track(node.output(), [&](size_t i) { return narrowed(values[i], to); });
  }
}

void Cast::compute(const Arguments& node) const {
  const TensorView &x = node.input(0), &y = node.output();
  if (x.type == to) return copy_line(x, all_of(x), y, all_of(y));
  if (is_narrow_float(to))
    return map_values<double>(x, y, all_of(x),
                              [&](double value) { return rounded_to_narrow(to, value, rounding); });
  with_wide_type(x.type, [&]<class T>(T) { map_values<T>(x, y, all_of(x), [](T value) { return value; }); });
}

std::string_view BitCast::name() const { return "BitCast"; }

void BitCast::infer_types(const Inference& node) const {
  const DataType from = common_type(node, 0, types::castable);
  require(bits_of(from) == bits_of(to), "cannot read {} as {}: their widths differ", from, to);
  node.output().type = to;
}

void BitCast::infer_shapes(const Inference& node) const { node.output().set_shape(node.input(0).shape); }

void BitCast::compute(const Arguments& node) const {
  copy_line(node.input(0), all_of(node.input(0)), node.output(), all_of(node.output()));
}

}  // namespace plait
