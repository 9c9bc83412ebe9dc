// PLAIT_GUARD: a device's buffer with canaries on both sides, and beyond them pages that fault if the host
// can address it.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "device/started_device.hpp"

namespace plait {

enum class Guard {
  none,
  canaries,
  exact,  ///< each buffer is a block of just its size, for a tool that checks the bounds of blocks
};

/// Throws InputError if PLAIT_GUARD is not 0, 1 or exact.
Guard wanted_guard();

class GuardedBuffer {
 public:
  /// `owner` is such as "node 'pool1' (AveragePool)".
  GuardedBuffer(StartedDevice& device, size_t bytes, std::string owner);
  ~GuardedBuffer();

  DevicePointer pointer() const { return {handle_, start_}; }

  /// These queue copies of the canaries: before the run's steps, and after them.
  void arm(Stream& stream);
  void read_back(Stream& stream);
  /// Once the stream has finished. Throws a DeviceError that names the owner if a canary has changed.
  void verify() const;

 private:
  class Pages;

  const StartedDevice& device_;
  std::string owner_;
  size_t bytes_, start_ = 0;
  std::unique_ptr<Pages> pages_;
  DeviceMemory memory_;  // where there are no pages
  void* handle_ = nullptr;
  std::vector<unsigned char> before_, after_;
};

}  // namespace plait
