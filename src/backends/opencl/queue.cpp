#include "backends/opencl/queue.hpp"

#include <array>
#include <cstddef>
#include <utility>

#include "base/rounding.hpp"

namespace plait::opencl {
namespace {

using parameters::Common;
using parameters::Fault;
using Triple = std::array<size_t, 3>;

cl_mem buffer_of(DevicePointer pointer) { return static_cast<cl_mem>(pointer.handle); }

bool is_one_run(Rows rows) { return rows.count == 1 || rows.pitch == rows.bytes; }

Triple corner_of(DevicePointer pointer, Rows rows) {
  return {pointer.offset % rows.pitch, pointer.offset / rows.pitch, 0};
}

std::chrono::nanoseconds time_of(cl_event event, cl_profiling_info what) {
  PLAIT_CL(clWaitForEvents, 1, &event);
  cl_ulong nanoseconds = 0;
  PLAIT_CL(clGetEventProfilingInfo, event, what, sizeof nanoseconds, &nanoseconds, nullptr);
  return std::chrono::nanoseconds(nanoseconds);
}

[[noreturn]] void raise(const Fault& fault, const std::string& culprit) {
  const auto value = static_cast<int64_t>(uint64_t{fault.high} << 32 | fault.low);
  if (fault.kind == parameters::fault_division)
    fail<InputError>("{}: cannot divide the integer {} by zero", culprit, value);
  fail<InputError>("{}: index {} is out of range for an axis of size {}", culprit, value, fault.size);
}

}  // namespace

/// Ties the device's timer to the host's clock: both tell when this marker was queued.
struct Queue::Origin {
  Event::Clock::time_point on_host;
  Owned<cl_event> marker;
};

class Queue::Marker final : public Event {
 public:
  Marker(std::shared_ptr<const Origin> origin, Owned<cl_event> event)
      : origin_(std::move(origin)), event_(std::move(event)) {}

  Clock::time_point wait() override {
    return origin_->on_host + (time_of(event_.get(), CL_PROFILING_COMMAND_END) -
                               time_of(origin_->marker.get(), CL_PROFILING_COMMAND_QUEUED));
  }

 private:
  std::shared_ptr<const Origin> origin_;
  Owned<cl_event> event_;
};

Queue::Queue(cl_context context, cl_device_id device)
    : queue_(PLAIT_CL_MAKE(clCreateCommandQueue, context, device, CL_QUEUE_PROFILING_ENABLE)),
      common_(PLAIT_CL_MAKE(clCreateBuffer, context, CL_MEM_READ_WRITE, sizeof(Common), nullptr)) {
  static constexpr Common empty{};
  upload({common_.get()}, &empty, Rows::one(sizeof empty));
}

void Queue::upload(DevicePointer to, const void* from, Rows rows) {
  if (rows.count * rows.bytes == 0) return;
  if (is_one_run(rows)) {
    return PLAIT_CL(clEnqueueWriteBuffer, queue_.get(), buffer_of(to), CL_FALSE, to.offset,
                    rows.count * rows.bytes, from, 0, nullptr, nullptr);
  }
  const Triple corner = corner_of(to, rows), start{}, size{rows.bytes, rows.count, 1};
  PLAIT_CL(clEnqueueWriteBufferRect, queue_.get(), buffer_of(to), CL_FALSE, corner.data(), start.data(),
           size.data(), rows.pitch, 0, rows.bytes, 0, from, 0, nullptr, nullptr);
}

void Queue::download(void* to, DevicePointer from, Rows rows) {
  if (rows.count * rows.bytes == 0) return;
  if (is_one_run(rows)) {
    return PLAIT_CL(clEnqueueReadBuffer, queue_.get(), buffer_of(from), CL_FALSE, from.offset,
                    rows.count * rows.bytes, to, 0, nullptr, nullptr);
  }
  const Triple corner = corner_of(from, rows), start{}, size{rows.bytes, rows.count, 1};
  PLAIT_CL(clEnqueueReadBufferRect, queue_.get(), buffer_of(from), CL_FALSE, corner.data(), start.data(),
           size.data(), rows.pitch, 0, rows.bytes, 0, to, 0, nullptr, nullptr);
}

Owned<cl_event> Queue::mark() {
  cl_event event = nullptr;
  PLAIT_CL(clEnqueueMarkerWithWaitList, queue_.get(), 0, nullptr, &event);
  return Owned<cl_event>(event);
}

std::unique_ptr<Event> Queue::record() {
  if (!origin_) origin_ = std::make_shared<Origin>(Origin{Event::Clock::now(), mark()});
  return std::make_unique<Marker>(origin_, mark());
}

/// It waits on a marker, since clFinish need not report a command that has failed.
void Queue::wait() {
  try {
    if (!culprits_.empty())
      download(&fault_, {common_.get(), offsetof(Common, fault)}, Rows::one(sizeof fault_));
    const Owned<cl_event> last = mark();
    cl_event event = last.get();
    PLAIT_CL(clWaitForEvents, 1, &event);
  } catch (const DeviceError&) {
    // Queued copies must not outlive the host's memory.
    PLAIT_CL(clFinish, queue_.get());
    throw;
  }
}

void Queue::finish() {
  origin_ = nullptr;
  wait();
  const Fault fault = std::exchange(fault_, {});
  const std::string* culprit = fault.kind != parameters::fault_none ? culprits_.at(fault.site) : nullptr;
  culprits_.clear();
  if (culprit == nullptr) return;
  upload({common_.get(), offsetof(Common, fault)}, &fault_, Rows::one(sizeof fault_));
  wait();
  raise(fault, *culprit);
}

cl_kernel Queue::kernel_of(const Program& program) {
  Owned<cl_kernel>& kernel = kernels_[&program];
  if (!kernel) kernel = PLAIT_CL_MAKE(clCreateKernel, program.handle.get(), program.kernel);
  return kernel.get();
}

void Queue::launch(const Program& program, std::string_view parameters,
                   std::span<const DevicePointer> operands, int64_t groups, const std::string* culprit) {
  cl_kernel kernel = kernel_of(program);
  cl_uint position = 0;
  const auto pass = [&](const void* value, size_t size) {
    PLAIT_CL(clSetKernelArg, kernel, position++, size, value);
  };
  cl_mem common = common_.get();
  const auto site = static_cast<cl_int>(culprits_.size());
  pass(parameters.data(), parameters.size());
  pass(static_cast<const void*>(&common), sizeof(cl_mem));
  pass(&site, sizeof site);
  for (const DevicePointer operand : operands) {
    const cl_ulong offset = operand.offset;
    pass(static_cast<const void*>(&operand.handle), sizeof(cl_mem));
    pass(&offset, sizeof offset);
  }
  if (culprit != nullptr) culprits_.push_back(culprit);

  const int64_t lines = ceil_div(groups, static_cast<int64_t>(widest_grid / program.group_size));
  const size_t local[] = {program.group_size, 1};
  const size_t global[] = {ceil_div(groups, lines) * program.group_size, static_cast<size_t>(lines)};
  PLAIT_CL(clEnqueueNDRangeKernel, queue_.get(), kernel, 2, nullptr, global, local, 0, nullptr, nullptr);
}

}  // namespace plait::opencl
