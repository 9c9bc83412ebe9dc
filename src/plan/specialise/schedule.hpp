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

struct Schedule {
  /// A value's number. The inputs come first, then the nodes' outputs in order, then the constants.
  using Slot = uint32_t;
  static constexpr Slot no_slot = std::numeric_limits<Slot>::max();

  struct Task {
    const Node* node = nullptr;
    const Kernel* kernel = nullptr;  ///< null: the reference kernel
    std::vector<Slot> inputs;        ///< `no_slot` for an omitted one
    Slot first_output = 0;
    bool decides_shape = false;  ///< its result must be known while specialising
  };

  /// `kernels` has one for each node of the part. Without a backend, all are null.
  Schedule(const Part& part, std::span<const Kernel* const> kernels, const Backend* backend);
  Schedule(const Schedule&) = delete;
  Schedule& operator=(const Schedule&) = delete;

  bool is_input(Slot slot) const { return slot < by_value.size(); }
  bool is_constant(Slot slot) const { return slot >= first_constant; }
  /// Null for an input or a constant.
  const Task* producer(Slot slot) const;

  std::vector<Task> tasks;
  std::vector<const Value*> values;  ///< by slot
  /// By slot: the join inside whose output a value would best be computed, or null.
  std::vector<const Task*> homes;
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
