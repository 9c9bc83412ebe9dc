// What the planner knows about a segment at load: its nodes with their kernels, and its values numbered
// densely, so that specialising indexes arrays and searches nothing.
#pragma once

#include <limits>
#include <map>
#include <memory>
#include <vector>

#include "backends/common/backend.hpp"
#include "device/guard.hpp"
#include "device/started_device.hpp"
#include "plan/specialise/segmentation.hpp"

namespace plait {

/// A node with its kernel, and its values by number: see Schedule::Slot.
struct ScheduledNode {
  const Node* node = nullptr;
  const Kernel* kernel = nullptr;  ///< null: the reference kernel
  std::vector<uint32_t> inputs;    ///< Schedule::no_slot for an omitted one
  uint32_t first_output = 0;
  bool decides_shape = false;  ///< its result must be known while specialising
};

struct Schedule {
  /// A value's number. The inputs come first, then the nodes' outputs in order, then the constants.
  using Slot = uint32_t;
  static constexpr Slot no_slot = std::numeric_limits<Slot>::max();

  /// `kernels` has one for each of the segment's nodes. `owner` is null for the CPU.
  Schedule(const Subgraph& part, std::span<const Kernel* const> kernels, Copier copy, StartedDevice* owner);
  Schedule(const Schedule&) = delete;
  Schedule& operator=(const Schedule&) = delete;

  bool is_input(Slot slot) const { return slot < by_value.size(); }
  bool is_constant(Slot slot) const { return slot >= first_constant; }
  /// Null for an input or a constant.
  const ScheduledNode* producer(Slot slot) const;

  std::vector<ScheduledNode> nodes;
  std::vector<const Value*> values;  ///< by slot
  /// By slot: the Concat inside whose output a value would best be computed, or null.
  std::vector<const ScheduledNode*> concats;
  std::vector<bool> by_value;  ///< for each input: its elements are part of the signature
  std::vector<Slot> outputs;
  Slot first_constant = 0;
  bool per_sample = false;  ///< see keeps_samples_apart
  Copier copier;

  StartedDevice* device = nullptr;         ///< null for the CPU
  std::map<Slot, DeviceMemory> residents;  ///< the constants that were uploaded at load
  Guard guard = Guard::none;
};

}  // namespace plait
