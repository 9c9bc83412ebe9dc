// NVRTC, the compiler of CUDA C++, which is opened at run time.
#pragma once

#include <string>

#include "backends/gpu/port.hpp"

namespace plait::gpu::cuda {

/// Opens the newest NVRTC whose code a driver of this version can load, or throws DeviceError.
void* open_nvrtc(int driver_version);

class Nvrtc {
 public:
  /// `capability` is the card's: 86 for 8.6.
  Nvrtc(int driver_version, int capability);

  /// Such as "NVRTC 12.9".
  const std::string& name() const { return name_; }
  /// Machine code for the card, or PTX for the driver to finish if the card is newer than NVRTC. Safe from
  /// any thread.
  std::string compile(const Build& build) const;

 private:
  /// Calls the function of that name. The arguments must have just the types of its parameters.
  template <class... Arguments>
  int call(const char* function, Arguments... arguments) const;
  template <class... Arguments>
  void checked(const char* function, Arguments... arguments) const;
  /// `function` gives the bytes, and its namesake that ends in "Size" their number.
  std::string fetch(const std::string& function, void* program) const;

  void* library_;
  std::string name_;
  int target_ = 0;
  bool knows_card_ = false;
};

}  // namespace plait::gpu::cuda
