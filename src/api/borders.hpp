// Where the tensors at a run's borders lie. A model that one plan covers on a GPU reads and writes that
// device's tensors in place. For any other they pass through the host's memory.
#pragma once

#include "api/compile.hpp"
#include "device/started_device.hpp"

namespace plait::detail {

struct Borders {
  /// As the caller asks. Throws DeviceError for a device that holds no tensors.
  Borders(std::span<const Input> inputs, const RunOptions& options);

  /// False if every tensor lies on the host, and all that follows can be left out.
  bool touch_a_device() const {
    return stream || output_device != nullptr || carried != nullptr || has_own_inputs;
  }

  /// The inputs, with copies on the host for those that the model cannot read where they lie.
  std::vector<Input> reachable(std::span<const Input> inputs, const Executable& model) const;
  /// Takes the given outputs that the model cannot write to out of `outputs`, and says where the others go.
  /// `settings` points into `homes`.
  void prepare(const Executable& model, std::span<Tensor> outputs, RunSettings& settings,
               std::vector<Home>& homes) const;
  /// Moves the results that are not where the caller wants them, and are not `given`.
  void deliver(const Executable& model, std::span<const Input> given, std::span<Tensor> outputs) const;

  StartedDevice* output_device = nullptr;
  std::optional<void*> stream;                 ///< set if the caller has or gets a tensor on a device
  const std::vector<bool>* carried = nullptr;  ///< by output: a State keeps it on the model's device
  bool has_own_inputs = false;                 ///< some lie on a device, but only the run has them
};

/// The device whose tensors the model reads and writes in place, or null.
StartedDevice* home_of(const Executable& model);

}  // namespace plait::detail
