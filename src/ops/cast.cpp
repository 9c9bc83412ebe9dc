#include "ops/cast.hpp"

#include "ops/families.hpp"
#include "ops/rules.hpp"
#include "ops/walk.hpp"

namespace plait {
namespace {

OpPtr parse_cast(Attributes& attributes) {
  // These two concern only 8-bit floats.
  attributes.take_flag("saturate");
  attributes.take_choice<int>("round_mode", {"up", "down", "nearest"});
  const auto number = attributes.take_required<int64_t>("to");
  const auto type = static_cast<DataType>(number);
  require(number > 0 && number <= INT32_MAX && name_of(type) != "unknown",
          "attribute 'to' is {}, which is not an element type", number);
  require<UnsupportedError>(size_of(type) != 0, "a cast to {} is not supported", type);
  return make_op(Cast(type));
}

constexpr OpEntry entries[] = {{"Cast", parse_cast}};

}  // namespace

constinit const OpTable cast_ops = entries;

std::string_view Cast::name() const { return "Cast"; }

void Cast::infer_types(const Inference& node) const {
  require_types(node, 0, types::any);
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
  with_wide_type(x.type, [&]<class T>(T) { map_values<T>(x, y, all_of(x), [](T value) { return value; }); });
}

}  // namespace plait
