#include "backends/gpu/opencl/devices.hpp"

#include <CL/cl_ext.h>

#include <algorithm>

#include "backends/gpu/opencl/signal_guard.hpp"
#include "base/error.hpp"

namespace plait::gpu::opencl {
namespace {

template <class T>
T number_of(cl_device_id device, cl_device_info what) {
  T value{};
  PLAIT_CL(clGetDeviceInfo, device, what, sizeof value, &value, nullptr);
  return value;
}

template <class Handle>
std::string text_of(cl_int (*get)(Handle, cl_uint, size_t, void*, size_t*), Handle handle, cl_uint what) {
  const char* call = std::is_same_v<Handle, cl_device_id> ? "clGetDeviceInfo" : "clGetPlatformInfo";
  size_t size = 0;
  check(get(handle, what, 0, nullptr, &size), call);
  std::string text(size, '\0');
  check(get(handle, what, size, text.data(), nullptr), call);
  text.erase(text.find_last_not_of(std::string_view(" \0", 2)) + 1);
  return text;
}

DeviceInfo examine(cl_platform_id platform, cl_device_id id) {
  const auto text = [&](cl_device_info what) { return text_of(api().clGetDeviceInfo, id, what); };
  const std::string name = text(CL_DEVICE_NAME), version = text(CL_DEVICE_VERSION);
  // The version reads "OpenCL 1.2 ...". The embedded profile need not have 64-bit integers.
  require<DeviceError>(version >= "OpenCL 1.2" && text(CL_DEVICE_PROFILE) == "FULL_PROFILE",
                       "{} lacks the full profile of OpenCL 1.2", name);
  for (const cl_device_info need :
       {CL_DEVICE_AVAILABLE, CL_DEVICE_COMPILER_AVAILABLE, CL_DEVICE_ENDIAN_LITTLE}) {
    require<DeviceError>(number_of<cl_bool>(id, need) != CL_FALSE,
                         "{} is unavailable, has no compiler or is big-endian", name);
  }

  DeviceInfo device{.platform = platform, .id = id, .type = number_of<cl_device_type>(id, CL_DEVICE_TYPE)};
  const char* type = (device.type & CL_DEVICE_TYPE_GPU) != 0   ? "GPU"
                     : (device.type & CL_DEVICE_TYPE_CPU) != 0 ? "CPU"
                                                               : "accelerator";
  device.description =
      fmt::format("{} ({}, {} {})", name, type, text_of(api().clGetPlatformInfo, platform, CL_PLATFORM_NAME),
                  text(CL_DRIVER_VERSION));
  device.identity = fmt::format("{}\n{}\n{}\n{}\n", device.description, text(CL_DEVICE_VENDOR), version,
                                text_of(api().clGetPlatformInfo, platform, CL_PLATFORM_VERSION));
  std::vector<size_t> sides(number_of<cl_uint>(id, CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS));
  PLAIT_CL(clGetDeviceInfo, id, CL_DEVICE_MAX_WORK_ITEM_SIZES, sides.size() * sizeof(size_t), sides.data(),
           nullptr);
  device.group_size = std::min(sides.at(0), number_of<size_t>(id, CL_DEVICE_MAX_WORK_GROUP_SIZE));
  device.local_bytes = number_of<cl_ulong>(id, CL_DEVICE_LOCAL_MEM_SIZE);
  device.buffer_bytes = number_of<cl_ulong>(id, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
  device.vector_floats = number_of<cl_uint>(id, CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT);
  device.compute_units = std::max<cl_uint>(number_of<cl_uint>(id, CL_DEVICE_MAX_COMPUTE_UNITS), 1);
  device.divides_exactly = (number_of<cl_device_fp_config>(id, CL_DEVICE_SINGLE_FP_CONFIG) &
                            CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0;
  return device;
}

std::vector<cl_platform_id> platforms() {
  cl_uint count = 0;
  const cl_int status = api().clGetPlatformIDs(0, nullptr, &count);
  if (status == CL_PLATFORM_NOT_FOUND_KHR) return {};
  check(status, "clGetPlatformIDs");
  std::vector<cl_platform_id> found(count);
  if (count > 0) PLAIT_CL(clGetPlatformIDs, count, found.data(), nullptr);
  return found;
}

std::vector<cl_device_id> devices_of(cl_platform_id platform) {
  cl_uint count = 0;
  const cl_int status = api().clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count);
  if (status == CL_DEVICE_NOT_FOUND) return {};
  check(status, "clGetDeviceIDs");
  std::vector<cl_device_id> found(count);
  if (count > 0) PLAIT_CL(clGetDeviceIDs, platform, CL_DEVICE_TYPE_ALL, count, found.data(), nullptr);
  return found;
}

}  // namespace

std::vector<DeviceInfo> find_devices() {
  const SignalGuard signals;
  open_loader();
  std::vector<DeviceInfo> devices;
  std::string problems;
  // One broken driver must not hide the others.
  const auto attempt = [&](const auto& action) {
    try {
      action();
    } catch (const DeviceError& error) {
      problems += fmt::format(" ({})", error.what());
    }
  };
  for (cl_platform_id platform : platforms()) {
    attempt([&] {
      for (cl_device_id id : devices_of(platform)) attempt([&] { devices.push_back(examine(platform, id)); });
    });
  }
  require<DeviceError>(
      !devices.empty(),
      "no OpenCL device was found{}; install the GPU's driver, or pocl-opencl-icd for the CPU", problems);
  const auto rank = [](const DeviceInfo& device) {
    return (device.type & CL_DEVICE_TYPE_GPU) != 0 ? 0 : (device.type & CL_DEVICE_TYPE_CPU) != 0 ? 2 : 1;
  };
  std::stable_sort(devices.begin(), devices.end(),
                   [&](const DeviceInfo& a, const DeviceInfo& b) { return rank(a) < rank(b); });
  return devices;
}

}  // namespace plait::gpu::opencl
