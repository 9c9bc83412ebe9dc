#include "onnx/composites/microsoft_cache.hpp"

#include "onnx/composites/heads.hpp"

namespace plait::onnx {
namespace {

/// The rows are numbered and the numbers are picked, so that an index serves a whole row.
Value* along_beams(const FormulaBuilder& make, Value* past, Value* beams) {
  known_rank(beams, "cache_indirection", 3, 3);
  Value *const batch = make.size(past, 0), *const heads = make.size(past, 1),
               *const steps = make.size(past, 2);
  Value* const count = make("Mul", {make("Mul", {batch, heads}), steps});
  Value* const shape = make.list({make.size(beams, 0), make.size(beams, 1), heads, steps});
  Value* const choices =
      make("Expand", {make.unsqueeze(make.slice(beams, 2, make.size(0), steps), {2}), shape});
  Value* const rows =
      make("GatherElements", {make.reshape(make.range(count), {shape}), choices}, {{"axis", 1}});
  return make("Gather",
              {make.reshape(past, {count, make.size(past, 3)}), make.reshape(rows, {batch, heads, steps})});
}

}  // namespace

KeyCache::Appended KeyCache::append(const FormulaBuilder& make, Value* past, Value* fresh) const {
  if (past == nullptr || length == nullptr) {
    Value* const all = after_past(make, past, fresh);
    return {all, all};
  }
  known_rank(past, "the past", 4, 4);
  Value *const filled = make.reshape(make.cast(length, DataType::int64), {make.size(1)}), *const steps =
                                                                                              make.size(fresh,
                                                                                                        2);
  // Split refuses a length that is negative or leaves no room.
  Value* const spare = make("Sub", {make("Sub", {make.size(past, 2), filled}), steps});
  const Values parts = make.several(3, "Split", {past, make.list({filled, steps, spare})}, {{"axis", 2}});
  Value* const present = make("Concat", {parts[0], fresh, parts[2]}, {{"axis", 2}});
  if (beams != nullptr) return {after_past(make, along_beams(make, parts[0], beams), fresh), present};
  return {make.slice(present, 2, make.size(0), make.sum(filled, steps)), present};
}

}  // namespace plait::onnx
