#include "plan/specialise/samples.hpp"

#include <algorithm>

#include "ops/math/reduce.hpp"
#include "ops/math/unary.hpp"
#include "ops/movement/movement.hpp"
#include "ops/movement/reshape.hpp"
#include "ops/nn/normalization.hpp"
#include "ops/nn/pool.hpp"
#include "ops/nn/resize.hpp"

namespace plait {
namespace {

bool is_batched(const Value* value, Dim batch) {
  return value != nullptr && value->fact.ranked && value->fact.rank() > 0 && value->fact.shape[0] == batch;
}

/// For a node whose outputs have the batch as their first size. That alone rules out a Concat, Reduce or
/// Transpose of the first axis, and a constant that differs from sample to sample.
bool is_per_sample(const Node& node, Dim batch) {
  const Op& op = *node.op;
  const size_t rank = node.output()->fact.rank();
  if (op.is_per_sample() || op.as<Concat>() != nullptr) {
    // An input of a lower rank would broadcast its samples along another axis.
    return std::all_of(node.inputs.begin(), node.inputs.end(), [&](const Value* input) {
      return !is_batched(input, batch) || input->fact.rank() == rank;
    });
  }
  for (size_t i = 1; i < node.inputs.size(); ++i) {
    if (is_batched(node.inputs[i], batch)) return false;
  }
  if (const auto* softmax = op.as<Softmax>()) return resolve_axis(softmax->axis, rank) > 0;
  if (const auto* norm = op.as<LayerNorm>()) return resolve_axis(norm->axis, rank) > 0;
  if (const auto* resize = op.as<Resize>())
    return resize->coordinates != Resize::Coordinates::tf_crop_and_resize;
  // MaxPool's indices count through the whole batch.
  if (op.as<Pooling>() != nullptr) return node.outputs.size() == 1;
  return op.as<Unary>() != nullptr || op.as<Clip>() != nullptr || op.as<Reshape>() != nullptr ||
         op.as<Transpose>() != nullptr || op.as<Reduce>() != nullptr;
}

}  // namespace

bool keeps_samples_apart(const Part& part) {
  if (part.inputs.size() != 1 || !part.inputs[0]->fact.ranked || part.inputs[0]->fact.rank() == 0)
    return false;
  const Dim batch = part.inputs[0]->fact.shape[0];
  const auto all_batched = [&](const auto& values) {
    return std::all_of(values.begin(), values.end(),
                       [&](const Value* value) { return is_batched(value, batch); });
  };
  return !batch.is_constant() && all_batched(part.outputs) &&
         std::all_of(part.nodes.begin(), part.nodes.end(), [&](const Node* node) {
           return all_batched(node->outputs) && is_per_sample(*node, batch);
         });
}

}  // namespace plait
