// Operators that move the steps of a padded batch, each sample by its own length or position.
#include "ops/families.hpp"
#include "ops/support/rules.hpp"
#include "ops/support/walk.hpp"

namespace plait {
namespace {

void require_one_per_sample(const Fact& list, Dim batch, std::string_view what) {
  require(list.rank() == 1 && may_equal(list.shape[0], batch), "{} have shape {}; expected [{}]", what,
          list.shape, batch);
}

/// Inputs: x, each sample's length.
struct ReverseSequence final : Op {
  std::string_view name() const override { return "ReverseSequence"; }
  Continuity continuity() const override { return Continuity::sensitive; }
  void infer_types(const Inference& node) const override { infer_rearranged_types(node); }

  void infer_shapes(const Inference& node) const override {
    const Fact& x = node.input(0);
    require_rank_at_least(x, 2, "the input");
    require_one_per_sample(node.input(1), x.shape[1 - time_axis], "the lengths");
    node.output().set_shape(x.shape);
  }

  void compute(const Arguments& node) const override {
    const TensorView& x = node.input(0);
    const Strides strides = dense_strides(x.shape);
    const int64_t steps = x.shape[time_axis];
    for (int64_t sample = 0; sample < x.shape[1 - time_axis]; ++sample) {
      const auto length = read<int64_t>(node.input(1), sample);
      require(length >= 0 && length <= steps, "sample {} has length {}; expected 0 to {}", sample, length,
              steps);
      const auto at = [&](int64_t step) {
        return Line{sample * strides[1 - time_axis] + step * strides[time_axis], 1, strides[1]};
      };
      for (int64_t step = 0; step < steps; ++step)
        copy_line(x, at(step < length ? length - 1 - step : step), node.output(), at(step));
    }
  }

  size_t time_axis = 0;  ///< 0 or 1; the other is the batch
};

/// Inputs: cache, update, optionally where each sample's update starts.
struct TensorScatter final : Op {
  std::string_view name() const override { return "TensorScatter"; }
  Continuity continuity() const override { return Continuity::sensitive; }

  void infer_types(const Inference& node) const override {
    node.output().type = common_type(node, 0, types::movable, 2);
    require_types(node, 2, types::indices);
  }

  void infer_shapes(const Inference& node) const override {
    const Dims &cache = node.input(0).shape, &update = node.input(1).shape;
    const size_t along = resolve_axis(axis, cache.size());
    require(along > 0, "axis {} is the batch", axis);
    bool fits = update.size() == cache.size();
    for (size_t i = 0; fits && i < cache.size(); ++i)
      fits = may_equal(update[i], cache[i]) || (i == along && update[i].value() < cache[i].value());
    require(fits, "the update {} does not fit the cache {} along axis {}", update, cache, axis);
    if (node.has(2)) require_one_per_sample(node.input(2), cache[0], "the write indices");
    node.output().set_shape(cache);
  }

  void compute(const Arguments& node) const override {
    const TensorView &update = node.input(1), &y = node.output();
    const AroundAxis cache(y.shape, axis);
    const int64_t steps = AroundAxis(update.shape, axis).length;
    copy_line(node.input(0), all_of(y), y, all_of(y));
    for (int64_t outer = 0; outer < cache.outer; ++outer) {
      int64_t start = node.has(2) ? read<int64_t>(node.input(2), outer / (cache.outer / y.shape[0])) : 0;
      require(circular || (start >= 0 && start <= cache.length - steps),
              "{} steps from index {} do not fit a cache of {}", steps, start, cache.length);
      start = start % cache.length + cache.length;
      for (int64_t step = 0; step < steps; ++step) {
        copy_line(update, {(outer * steps + step) * cache.inner, 1, cache.inner}, y,
                  {(outer * cache.length + (start + step) % cache.length) * cache.inner, 1, cache.inner});
      }
    }
  }

  int64_t axis = -2;
  bool circular = false;
};

OpPtr parse_reverse_sequence(Attributes& attributes) {
  const bool time_is_second = attributes.take_flag("time_axis");
  require(attributes.take_flag("batch_axis", true) != time_is_second,
          "the attributes 'time_axis' and 'batch_axis' name the same axis");
  ReverseSequence op;
  op.time_axis = time_is_second ? 1 : 0;
  return make_op(op);
}

OpPtr parse_tensor_scatter(Attributes& attributes) {
  TensorScatter op;
  op.axis = attributes.take_or("axis", op.axis);
  op.circular = attributes.take_choice<int>("mode", {"linear", "circular"}) == 1;
  return make_op(op);
}

constexpr OpEntry by_position_entries[] = {{"ReverseSequence", parse_reverse_sequence, 2, 2},
                                           {"TensorScatter", parse_tensor_scatter, 2, 3}};

}  // namespace

extern constinit const OpTable by_position_ops{by_position_entries};

}  // namespace plait
