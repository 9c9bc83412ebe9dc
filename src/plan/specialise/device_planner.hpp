// Plans for a device other than the CPU: all that its steps touch lies in its own memory, padded as it asks,
// and copies stand only at the segment's borders.
#pragma once

#include <unordered_set>

#include "plan/specialise/planner.hpp"

namespace plait {

class DevicePlanner final : public Planner {
 public:
  using Planner::input;
  using Planner::Planner;

  Place input(size_t index, const Layout& layout) override;

 private:
  Place fetch(Slot slot) override;
  Place bring_in(Plan::Buffer source, DataType type, const Shape& shape) override;
  void deliver(size_t index, const Place& place) override;
  void lower_without_kernel(const Node& node) override;
  Address add_to_arena(int64_t bytes, const Node* owner) override;

  /// Call it after the place's transfers have been added.
  void note_if_whole(const Place& place, Plan::Transfer& transfer);
  Place upload(Plan::Buffer source, const Place& place);

  std::unordered_set<uint32_t> transferred_;  // buffers
};

}  // namespace plait
