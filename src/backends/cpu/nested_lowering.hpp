// Lets a kernel use another as one of its steps, on places of its own choosing.
#pragma once

#include "backends/common/lowering.hpp"

namespace plait::cpu {

/// A node with these inputs and one float32 output.
class NestedLowering final : public Lowering {
 public:
  NestedLowering(Lowering& outer, std::vector<Place> inputs, const Shape& output)
      : outer_(outer), inputs_(std::move(inputs)), result_{.shape = output} {
    for (const Place& input : inputs_) facts_.push_back(Fact::of(input.type, input.shape));
    for (const Fact& fact : facts_) pointers_.push_back(&fact);
  }

  const Place& result() const { return result_; }

  std::span<const Fact* const> facts() const override { return pointers_; }
  size_t output_count() const override { return 1; }
  Shape output_shape(size_t /*index*/) const override { return result_.shape; }
  int64_t threads() const override { return outer_.threads(); }
  Place input(size_t index) override { return inputs_[index]; }
  Place input(size_t index, const Order& order, Spacing spacing) override {
    return arranged(outer_, inputs_[index], order, spacing);
  }
  Place input(size_t index, const Layout& layout) override {
    const Place place = temporary(inputs_[index].type, inputs_[index].shape, layout);
    copy(inputs_[index], place);
    return place;
  }
  Place output(size_t /*index*/, const Order& order, Spacing /*spacing*/) override {
    return result_ = temporary(DataType::float32, result_.shape, order);
  }
  void alias(size_t /*index*/, const Place& place) override { result_ = place; }
  Place constant(Tensor tensor) override { return outer_.constant(std::move(tensor)); }
  Place temporary(DataType type, const Shape& shape, const Order& order) override {
    return outer_.temporary(type, shape, order);
  }
  Place temporary(DataType type, const Shape& shape, const Layout& layout) override {
    return outer_.temporary(type, shape, layout);
  }
  void reserve_scratch(size_t bytes) override { outer_.reserve_scratch(bytes); }
  void emit(std::string_view kernel, double flops, Step step) override {
    outer_.emit(kernel, flops, std::move(step));
  }
  void emit(std::string_view kernel, double flops, LineStep step) override {
    outer_.emit(kernel, flops, std::move(step));
  }
  void emit(std::string_view kernel, ElementStep step) override { outer_.emit(kernel, std::move(step)); }
  void copy(const Place& from, const Place& to) override { outer_.copy(from, to); }

 private:
  Lowering& outer_;
  std::vector<Place> inputs_;
  std::vector<Fact> facts_;
  std::vector<const Fact*> pointers_;
  Place result_;
};

}  // namespace plait::cpu
