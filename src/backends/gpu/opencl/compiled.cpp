#include "backends/gpu/opencl/compiled.hpp"

#include "backends/gpu/opencl/signal_guard.hpp"
#include "base/error.hpp"

namespace plait::gpu::opencl {

Compiled::Compiled(cl_context context, const DeviceInfo& device, const Build& build)
    : device_(device.id), kernel_(build.kernel) {
  const SignalGuard signals;
  const char* start = build.text.c_str();
  program_ = PLAIT_CL_MAKE(clCreateProgramWithSource, context, 1, &start, nullptr);
  const cl_int status =
      api().clBuildProgram(program_.get(), 1, &device_, build.options.c_str(), nullptr, nullptr);
  if (status == CL_BUILD_PROGRAM_FAILURE) {
    fail<DeviceError>(
        "{} could not compile the kernel '{}'; update its driver, try another PLAIT_OPENCL_VARIANT, or use "
        "device 'cpu'. The compiler's log:\n{}",
        device.description, kernel_, log());
  }
  check(status, "clBuildProgram");
}

Compiled::Compiled(cl_context context, const DeviceInfo& device, const Build& build,
                   const std::string& binary)
    : device_(device.id), kernel_(build.kernel) {
  const SignalGuard signals;
  const size_t size = binary.size();
  const auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
  program_ = PLAIT_CL_MAKE(clCreateProgramWithBinary, context, 1, &device_, &size, &bytes, nullptr);
  PLAIT_CL(clBuildProgram, program_.get(), 1, &device_, build.options.c_str(), nullptr, nullptr);
  make_kernel();
}

Owned<cl_kernel> Compiled::make_kernel() const {
  return PLAIT_CL_MAKE(clCreateKernel, program_.get(), kernel_);
}

size_t Compiled::group_limit() const {
  size_t limit = 0;
  PLAIT_CL(clGetKernelWorkGroupInfo, make_kernel().get(), device_, CL_KERNEL_WORK_GROUP_SIZE, sizeof limit,
           &limit, nullptr);
  return limit;
}

std::string Compiled::binary() const {
  const SignalGuard signals;
  size_t size = 0;
  if (api().clGetProgramInfo(program_.get(), CL_PROGRAM_BINARY_SIZES, sizeof size, &size, nullptr) !=
      CL_SUCCESS)
    return {};
  std::string binary(size, '\0');
  char* target = binary.data();
  if (api().clGetProgramInfo(program_.get(), CL_PROGRAM_BINARIES, sizeof target, static_cast<void*>(&target),
                             nullptr) != CL_SUCCESS)
    return {};
  return binary;
}

std::string Compiled::log() const {
  size_t size = 0;
  PLAIT_CL(clGetProgramBuildInfo, program_.get(), device_, CL_PROGRAM_BUILD_LOG, 0, nullptr, &size);
  std::string log(size, '\0');
  PLAIT_CL(clGetProgramBuildInfo, program_.get(), device_, CL_PROGRAM_BUILD_LOG, size, log.data(), nullptr);
  return log.substr(0, log.find('\0'));
}

}  // namespace plait::gpu::opencl
