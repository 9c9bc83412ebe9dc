#include "backends/gpu/opencl/api.hpp"

#include <dlfcn.h>

#include "base/error.hpp"
#include "base/fork.hpp"
#include "base/log.hpp"

namespace plait::gpu::opencl {
namespace {

constinit Api functions{};
constinit unsigned opener = 0;  // the fork generation that opened the loader

struct Status {
  cl_int code;
  std::string_view name;
};

#define PLAIT_STATUS(name) \
  Status { name, #name }
// The others would mean a mistake in plait, and go by their numbers.
constexpr Status statuses[] = {
    PLAIT_STATUS(CL_DEVICE_NOT_AVAILABLE),
    PLAIT_STATUS(CL_COMPILER_NOT_AVAILABLE),
    PLAIT_STATUS(CL_MEM_OBJECT_ALLOCATION_FAILURE),
    PLAIT_STATUS(CL_OUT_OF_RESOURCES),
    PLAIT_STATUS(CL_OUT_OF_HOST_MEMORY),
    PLAIT_STATUS(CL_BUILD_PROGRAM_FAILURE),
    PLAIT_STATUS(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST),
    PLAIT_STATUS(CL_INVALID_COMMAND_QUEUE),
    PLAIT_STATUS(CL_INVALID_WORK_GROUP_SIZE),
    PLAIT_STATUS(CL_INVALID_BUFFER_SIZE),
};

std::string_view advice(cl_int status) {
  switch (status) {
    case CL_MEM_OBJECT_ALLOCATION_FAILURE:
    case CL_OUT_OF_RESOURCES:
    case CL_OUT_OF_HOST_MEMORY:
      return "the device is out of memory or resources, so use a smaller batch, fewer runs at once, or "
             "device 'cpu'";
    case CL_INVALID_WORK_GROUP_SIZE:
      return "set PLAIT_OPENCL_VARIANT=tiles-8 for smaller work-groups";
    default:
      return "check the driver with clinfo, or use device 'cpu'";
  }
}

template <class Handle>
void release(cl_int (*function)(Handle), Handle handle) {
  if (opener != fork_generation()) return;
  // Nobody could act on the error, and a destructor cannot throw it.
  const cl_int status = function(handle);
  if (status != CL_SUCCESS) log_line(fmt::format("OpenCL could not release an object: status {}", status));
}

}  // namespace

void open_loader() {
  opener = fork_generation();
  void* library = dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    fail<DeviceError>(
        "the OpenCL loader cannot be opened ({}); install it and a driver: on Debian, ocl-icd-libopencl1 and "
        "the GPU's driver or pocl-opencl-icd",
        std::string_view(dlerror()));
  }
  const auto look_up = [&]<class Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(dlsym(library, name));
    require<DeviceError>(function != nullptr, "libOpenCL.so.1 lacks {}; install a loader for OpenCL 1.2",
                         name);
  };
#define PLAIT_LOOK_UP(name) look_up(functions.name, #name)
  PLAIT_OPENCL_FUNCTIONS(PLAIT_LOOK_UP);
}

const Api& api() { return functions; }

void check(cl_int status, std::string_view call) {
  if (status == CL_SUCCESS) return;
  std::string name = fmt::format("status {}", status);
  for (const Status& known : statuses) {
    if (known.code == status) name = known.name;
  }
  fail<DeviceError>("OpenCL's {} failed with {}; {}", call, name, advice(status));
}

void Release::operator()(cl_context context) const { release(api().clReleaseContext, context); }
void Release::operator()(cl_command_queue queue) const { release(api().clReleaseCommandQueue, queue); }
void Release::operator()(cl_mem buffer) const { release(api().clReleaseMemObject, buffer); }
void Release::operator()(cl_program program) const { release(api().clReleaseProgram, program); }
void Release::operator()(cl_kernel kernel) const { release(api().clReleaseKernel, kernel); }
void Release::operator()(cl_event event) const { release(api().clReleaseEvent, event); }

}  // namespace plait::gpu::opencl
