#include "backends/gpu/opencl/channel.hpp"

#include <array>
#include <unordered_map>

#include "backends/gpu/opencl/compiled.hpp"

namespace plait::gpu::opencl {
namespace {

using Triple = std::array<size_t, 3>;

Triple corner_of(DevicePointer at, size_t pitch) { return {at.offset % pitch, at.offset / pitch, 0}; }

class Marker final : public Mark {
 public:
  explicit Marker(cl_command_queue queue) {
    cl_event event = nullptr;
    PLAIT_CL(clEnqueueMarkerWithWaitList, queue, 0, nullptr, &event);
    event_.reset(event);
  }

  void wait() override {
    cl_event event = event_.get();
    PLAIT_CL(clWaitForEvents, 1, &event);
  }

  bool is_pending() override {
    cl_int status = CL_COMPLETE;
    PLAIT_CL(clGetEventInfo, event_.get(), CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status,
             nullptr);
    return status > CL_COMPLETE;  // a failure is negative
  }

  std::chrono::nanoseconds since(Mark& origin) override {
    return time_of(CL_PROFILING_COMMAND_END) -
           static_cast<Marker&>(origin).time_of(CL_PROFILING_COMMAND_QUEUED);
  }

 private:
  std::chrono::nanoseconds time_of(cl_profiling_info what) {
    wait();
    cl_ulong nanoseconds = 0;
    PLAIT_CL(clGetEventProfilingInfo, event_.get(), what, sizeof nanoseconds, &nanoseconds, nullptr);
    return std::chrono::nanoseconds(nanoseconds);
  }

  Owned<cl_event> event_;
};

class CommandQueue final : public Channel {
 public:
  CommandQueue(cl_context context, cl_device_id device)
      : queue_(PLAIT_CL_MAKE(clCreateCommandQueue, context, device, CL_QUEUE_PROFILING_ENABLE)) {}

  void write(DevicePointer to, const std::byte* from, CopyRows rows) override {
    check(copy_across(api().clEnqueueWriteBuffer, api().clEnqueueWriteBufferRect, to, from, rows),
          "clEnqueueWriteBuffer");
  }

  void read(std::byte* to, DevicePointer from, CopyRows rows) override {
    check(copy_across(api().clEnqueueReadBuffer, api().clEnqueueReadBufferRect, from, to, rows),
          "clEnqueueReadBuffer");
  }

  void copy(DevicePointer to, DevicePointer from, CopyRows rows) override {
    auto *target = static_cast<cl_mem>(to.handle), *source = static_cast<cl_mem>(from.handle);
    if (rows.count == 1)
      return PLAIT_CL(clEnqueueCopyBuffer, queue_.get(), source, target, from.offset, to.offset, rows.bytes,
                      0, nullptr, nullptr);
    const Triple size{rows.bytes, rows.count, 1};
    PLAIT_CL(clEnqueueCopyBufferRect, queue_.get(), source, target, corner_of(from, rows.pitch).data(),
             corner_of(to, rows.bytes).data(), size.data(), rows.pitch, 0, rows.bytes, 0, 0, nullptr,
             nullptr);
  }

  void launch(const Code& code, Grid grid, std::span<const std::string_view> arguments) override {
    Owned<cl_kernel>& kernel = kernels_[&code];
    if (!kernel) kernel = static_cast<const Compiled&>(code).make_kernel();
    for (cl_uint i = 0; i < arguments.size(); ++i)
      PLAIT_CL(clSetKernelArg, kernel.get(), i, arguments[i].size(), arguments[i].data());
    const size_t local[] = {grid.group_size, 1}, global[] = {grid.across * grid.group_size, grid.lines};
    PLAIT_CL(clEnqueueNDRangeKernel, queue_.get(), kernel.get(), 2, nullptr, global, local, 0, nullptr,
             nullptr);
  }

  std::unique_ptr<Mark> mark() override { return std::make_unique<Marker>(queue_.get()); }
  void flush() override { PLAIT_CL(clFlush, queue_.get()); }
  void finish() override { PLAIT_CL(clFinish, queue_.get()); }

 private:
  template <class Linear, class Rectangular, class Host>
  cl_int copy_across(Linear linear, Rectangular rectangular, DevicePointer at, Host* host, CopyRows rows) {
    auto* buffer = static_cast<cl_mem>(at.handle);
    if (rows.count == 1)
      return linear(queue_.get(), buffer, CL_FALSE, at.offset, rows.bytes, host, 0, nullptr, nullptr);
    const Triple corner = corner_of(at, rows.pitch), origin{}, size{rows.bytes, rows.count, 1};
    return rectangular(queue_.get(), buffer, CL_FALSE, corner.data(), origin.data(), size.data(), rows.pitch,
                       0, rows.bytes, 0, host, 0, nullptr, nullptr);
  }

  Owned<cl_command_queue> queue_;
  std::unordered_map<const Code*, Owned<cl_kernel>> kernels_;
};

}  // namespace

std::unique_ptr<Channel> open_channel(cl_context context, cl_device_id device) {
  return std::make_unique<CommandQueue>(context, device);
}

}  // namespace plait::gpu::opencl
