// OpenCL's functions, which are looked up at run time so that plait starts without them, and their errors.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <memory>
#include <string_view>
#include <type_traits>

namespace plait::gpu::opencl {

#define PLAIT_OPENCL_FUNCTIONS(each) \
  each(clBuildProgram);              \
  each(clCreateBuffer);              \
  each(clCreateCommandQueue);        \
  each(clCreateContext);             \
  each(clCreateKernel);              \
  each(clCreateProgramWithBinary);   \
  each(clCreateProgramWithSource);   \
  each(clEnqueueCopyBuffer);         \
  each(clEnqueueCopyBufferRect);     \
  each(clEnqueueMarkerWithWaitList); \
  each(clEnqueueNDRangeKernel);      \
  each(clEnqueueReadBuffer);         \
  each(clEnqueueReadBufferRect);     \
  each(clEnqueueWriteBuffer);        \
  each(clEnqueueWriteBufferRect);    \
  each(clFinish);                    \
  each(clFlush);                     \
  each(clGetDeviceIDs);              \
  each(clGetDeviceInfo);             \
  each(clGetEventInfo);              \
  each(clGetEventProfilingInfo);     \
  each(clGetKernelWorkGroupInfo);    \
  each(clGetPlatformIDs);            \
  each(clGetPlatformInfo);           \
  each(clGetProgramBuildInfo);       \
  each(clGetProgramInfo);            \
  each(clReleaseCommandQueue);       \
  each(clReleaseContext);            \
  each(clReleaseEvent);              \
  each(clReleaseKernel);             \
  each(clReleaseMemObject);          \
  each(clReleaseProgram);            \
  each(clSetKernelArg);              \
  each(clWaitForEvents)

struct Api {
#define PLAIT_DECLARE(name) decltype(&::name) name  // NOLINT(bugprone-macro-parentheses)
  PLAIT_OPENCL_FUNCTIONS(PLAIT_DECLARE);
#undef PLAIT_DECLARE
};

/// Opens the ICD loader, or throws DeviceError. One thread at a time may call it.
void open_loader();
/// Once the loader is open.
const Api& api();

/// Throws a DeviceError that names the call and the status and says what to do, unless it is success.
void check(cl_int status, std::string_view call);

/// Calls an OpenCL function that returns its status, and checks that.
#define PLAIT_CL(function, ...) check(api().function(__VA_ARGS__), #function)

/// The same for one that makes an object, which the result owns.
#define PLAIT_CL_MAKE(function, ...) make(api().function, #function, __VA_ARGS__)

/// It does nothing in a forked child.
struct Release {
  void operator()(cl_context context) const;
  void operator()(cl_command_queue queue) const;
  void operator()(cl_mem buffer) const;
  void operator()(cl_program program) const;
  void operator()(cl_kernel kernel) const;
  void operator()(cl_event event) const;
};

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Release>;

template <class Handle, class... Parameters, class... Arguments>
Owned<Handle> make(Handle (*function)(Parameters...), std::string_view name, Arguments... arguments) {
  cl_int status = CL_SUCCESS;
  Owned<Handle> made(function(arguments..., &status));
  check(status, name);
  return made;
}

}  // namespace plait::gpu::opencl
