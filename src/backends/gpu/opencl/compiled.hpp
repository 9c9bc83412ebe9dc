// An OpenCL program that holds one kernel.
#pragma once

#include "backends/gpu/opencl/devices.hpp"
#include "backends/gpu/port.hpp"

namespace plait::gpu::opencl {

class Compiled final : public Code {
 public:
  /// From source.
  Compiled(cl_context context, const DeviceInfo& device, const Build& build);
  Compiled(cl_context context, const DeviceInfo& device, const Build& build, const std::string& binary);

  size_t group_limit() const override;
  std::string binary() const override;
  Owned<cl_kernel> make_kernel() const;

 private:
  std::string log() const;

  cl_device_id device_;
  const char* kernel_;
  Owned<cl_program> program_;
};

}  // namespace plait::gpu::opencl
