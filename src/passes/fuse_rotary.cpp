// Rotary position embedding as transformers spells it: x * cos + rotate_half(x) * sin, perhaps on a part of
// each head.
#include <algorithm>

#include "ops/movement/movement.hpp"
#include "ops/nn/rotary_by_angles.hpp"
#include "passes/rewrites.hpp"

namespace plait::passes {
namespace {

/// Whether the node is a Slice of nothing but the last axis, which has a constant size, from `first` up to
/// `last`.
bool takes_columns(const Node& slice, int64_t first, int64_t last) {
  const Fact& x = slice.input(0)->fact;
  const auto only = [&](size_t index, int64_t absent) -> std::optional<int64_t> {
    if (slice.input(index) == nullptr) return absent;
    const auto values = slice.input(index)->fact.known_integers();
    return values && values->size() == 1 ? std::optional(values->front()) : std::nullopt;
  };
  const int64_t size = x.shape.back().value();
  const auto is_at = [&](std::optional<int64_t> index, int64_t position) {
    return index && std::clamp<int64_t>(*index < 0 ? *index + size : *index, 0, size) == position;
  };
  const auto axis = only(3, 0);
  return (axis == -1 || axis == std::ssize(x.shape) - 1) && only(4, 1) == 1 && is_at(only(1, 0), first) &&
         is_at(only(2, 0), last);
}

Dim last_size(const Value* value) {
  return value->fact.rank() > 0 ? value->fact.shape.back() : Dim::unknown();
}

bool joins_two_along_last_axis(const Node& concat) {
  const int64_t axis = concat.op->as<Concat>()->axis;
  return concat.inputs.size() == 2 && (axis == -1 || axis == std::ssize(concat.output()->fact.shape) - 1);
}

Rewrite fuse_rotation() {
  const Pattern x = any(), cosines = any(), sines = any();
  const Pattern front = op<Slice>({x}), back = op<Slice>({x});
  const Pattern rotated = op<Concat>({op<Unary>(Unary::Kind::neg, {back}), front});
  const auto replace = [=](Edit& edit) -> Value* {
    if (edit.result().type != DataType::float32)
      return edit.decline("it is in {}; expected float32", edit.result().type);
    const Dim size = last_size(edit[x]);
    if (!size.is_constant()) return edit.decline("the size of a head is not known at load");
    const int64_t half = size.value() / 2;
    if (!joins_two_along_last_axis(edit.node(rotated)) || size.value() % 2 != 0 ||
        !takes_columns(edit.node(front), 0, half) || !takes_columns(edit.node(back), half, 2 * half))
      return edit.decline("it does not exchange the two halves of the last axis");
    if (last_size(edit[cosines]) != size || last_size(edit[sines]) != size)
      return edit.decline("the tables are {} and {}; expected {} angles in each", edit[cosines]->fact,
                          edit[sines]->fact, size);
    RotaryByAngles rotary;
    rotary.has_both_halves = true;
    return edit.add(rotary, {edit[x], edit[cosines], edit[sines]});
  };
  return {"rotary embedding", x * cosines + rotated * sines, replace};
}

/// Phi and GPT-NeoX turn the start of each head, and join the rest to it again.
Rewrite fuse_partial_rotation() {
  const Pattern x = any(), cosines = any(), sines = any();
  const Pattern front = op<Slice>({x}), rest = op<Slice>({x});
  const Pattern rotary = op<RotaryByAngles>({front, cosines, sines});
  const auto replace = [=](Edit& edit) -> Value* {
    const Dim size = last_size(edit[x]), turned = last_size(edit[front]);
    if (!size.is_constant() || !turned.is_constant())
      return edit.decline("the size of a head is not known at load");
    if (!joins_two_along_last_axis(edit.root()) || !takes_columns(edit.node(front), 0, turned.value()) ||
        !takes_columns(edit.node(rest), turned.value(), size.value()))
      return edit.decline("the two parts are not the start and the rest of the last axis");
    return edit.add(edit.op<RotaryByAngles>(rotary), {edit[x], edit[cosines], edit[sines]});
  };
  return {"partial rotary embedding", op<Concat>({rotary, rest}), replace};
}

}  // namespace

Rewrites fuse_rotary() { return {fuse_rotation(), fuse_partial_rotation()}; }

}  // namespace plait::passes
