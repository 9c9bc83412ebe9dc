// Keeps the host's signal handlers from an OpenCL driver: PoCL and its LLVM replace a dozen as they start.
#pragma once

#include <array>
#include <csignal>

namespace plait::gpu::opencl {

/// On destruction, it puts back each handler that a driver has replaced since its construction. One that
/// another thread of the host has installed meanwhile stays.
class SignalGuard {
 public:
  SignalGuard();
  ~SignalGuard();
  SignalGuard(const SignalGuard&) = delete;
  SignalGuard& operator=(const SignalGuard&) = delete;

 private:
  std::array<struct sigaction, NSIG> before_{};
};

}  // namespace plait::gpu::opencl
