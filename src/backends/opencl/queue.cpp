#include "backends/opencl/queue.hpp"

#include <array>
#include <cstddef>
#include <thread>
#include <utility>

#include "backends/opencl/devices.hpp"
#include "base/checkpoint.hpp"
#include "base/rounding.hpp"

namespace plait::opencl {
namespace {

using parameters::Common;
using parameters::Fault;
using Triple = std::array<size_t, 3>;

/// About 10 ms for a CPU's core, and a few for a GPU's compute unit.
constexpr double batch_work_per_unit = 5e8;
/// With two, the device has the next at hand while the host learns that one has ended.
constexpr size_t most_batches = 2;
/// A copy of this size counts as a batch: some milliseconds over PCIe, or into new pages of the host's.
constexpr size_t batch_bytes = size_t{16} << 20;

cl_mem buffer_of(DevicePointer pointer) { return static_cast<cl_mem>(pointer.handle); }

bool is_one_run(CopyRows rows) { return rows.count == 1 || rows.pitch == rows.bytes; }

Triple corner_of(DevicePointer pointer, CopyRows rows) {
  return {pointer.offset % rows.pitch, pointer.offset / rows.pitch, 0};
}

void wait_for(cl_event event) { PLAIT_CL(clWaitForEvents, 1, &event); }

bool is_pending(cl_event event) {
  cl_int status = CL_COMPLETE;
  PLAIT_CL(clGetEventInfo, event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, nullptr);
  return status > CL_COMPLETE;  // a failure is negative, and the next wait reports it
}

std::chrono::nanoseconds time_of(cl_event event, cl_profiling_info what) {
  wait_for(event);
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
  Marker(Queue& queue, std::shared_ptr<const Origin> origin) : queue_(queue), origin_(std::move(origin)) {
    queue.submit({[&queue, event = event_] { *event = queue.mark(); }});
  }

  Clock::time_point wait() override {
    if (!*event_) queue_.drain_backlog();
    return origin_->on_host + (time_of(event_->get(), CL_PROFILING_COMMAND_END) -
                               time_of(origin_->marker.get(), CL_PROFILING_COMMAND_QUEUED));
  }

 private:
  Queue& queue_;
  std::shared_ptr<const Origin> origin_;
  std::shared_ptr<Owned<cl_event>> event_ = std::make_shared<Owned<cl_event>>();  // null while in the backlog
};

Queue::Queue(cl_context context, const DeviceInfo& device)
    : queue_(PLAIT_CL_MAKE(clCreateCommandQueue, context, device.id, CL_QUEUE_PROFILING_ENABLE)),
      common_(PLAIT_CL_MAKE(clCreateBuffer, context, CL_MEM_READ_WRITE, sizeof(Common), nullptr)),
      compute_units_(device.compute_units),
      batch_work_(batch_work_per_unit * device.compute_units) {
  static constexpr Common empty{};
  upload({common_.get()}, &empty, CopyRows::one(sizeof empty));
}

void Queue::submit(Command command) {
  if (backlog_.empty() && batch_ends_.size() < most_batches && !before_long_kernel_) return enqueue(command);
  backlog_.push_back(std::move(command));
}

void Queue::enqueue(const Command& command) {
  if (command.is_long) before_long_kernel_ = mark();
  command.enqueue();
  open_batch_work_ += command.work;
  if (open_batch_work_ < batch_work_ && !command.is_long) return;
  open_batch_work_ = 0;
  batch_ends_.push_back(mark());
  PLAIT_CL(clFlush, queue_.get());
}

void Queue::drain_backlog() {
  for (; !backlog_.empty(); backlog_.pop_front()) {
    await_long_kernel();
    if (batch_ends_.size() == most_batches) {
      wait_for(batch_ends_.front().get());
      batch_ends_.pop_front();
      checkpoint_now();
    }
    enqueue(backlog_.front());
  }
  await_long_kernel();
}

void Queue::await_long_kernel() {
  if (!before_long_kernel_) return;
  while (is_pending(batch_ends_.back().get())) {
    checkpoint_now();
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  before_long_kernel_ = {};
}

bool Queue::abandon() {
  backlog_.clear();
  cl_event copies_done = before_long_kernel_.get();
  if (copies_done != nullptr && api().clWaitForEvents(1, &copies_done) == CL_SUCCESS) return true;
  PLAIT_CL(clFinish, queue_.get());
  return false;
}

template <class Linear, class Rectangular, class Host>
void Queue::copy(Linear linear, Rectangular rectangular, const char* call, DevicePointer device, Host* host,
                 CopyRows rows) {
  const auto submit_piece = [&](size_t on_device, size_t on_host, CopyRows piece) {
    const DevicePointer at{device.handle, device.offset + on_device};
    Host* const start = host + on_host;
    const auto enqueue_piece = [=, this] {
      if (piece.count == 1)
        return check(
            linear(queue_.get(), buffer_of(at), CL_FALSE, at.offset, piece.bytes, start, 0, nullptr, nullptr),
            call);
      const Triple corner = corner_of(at, piece), origin{}, size{piece.bytes, piece.count, 1};
      check(rectangular(queue_.get(), buffer_of(at), CL_FALSE, corner.data(), origin.data(), size.data(),
                        piece.pitch, 0, piece.bytes, 0, start, 0, nullptr, nullptr),
            call);
    };
    submit({enqueue_piece, batch_work_ * static_cast<double>(piece.count * piece.bytes) / batch_bytes});
  };
  if (rows.count * rows.bytes == 0) return;
  if (is_one_run(rows)) rows = CopyRows::one(rows.count * rows.bytes);
  // A piece is some whole rows, or a part of a long one.
  const size_t together = std::max<size_t>(batch_bytes / rows.bytes, 1);
  for (size_t row = 0; row < rows.count; row += together) {
    for (size_t byte = 0; byte < rows.bytes; byte += batch_bytes) {
      submit_piece(
          row * rows.pitch + byte, row * rows.bytes + byte,
          {std::min(together, rows.count - row), std::min(batch_bytes, rows.bytes - byte), rows.pitch});
    }
  }
}

void Queue::upload(DevicePointer to, const void* from, CopyRows rows) {
  copy(api().clEnqueueWriteBuffer, api().clEnqueueWriteBufferRect, "clEnqueueWriteBuffer", to,
       static_cast<const std::byte*>(from), rows);
}

void Queue::download(void* to, DevicePointer from, CopyRows rows) {
  copy(api().clEnqueueReadBuffer, api().clEnqueueReadBufferRect, "clEnqueueReadBuffer", from,
       static_cast<std::byte*>(to), rows);
}

Owned<cl_event> Queue::mark() {
  cl_event event = nullptr;
  PLAIT_CL(clEnqueueMarkerWithWaitList, queue_.get(), 0, nullptr, &event);
  return Owned<cl_event>(event);
}

std::unique_ptr<Event> Queue::record() {
  if (!origin_) origin_ = std::make_shared<Origin>(Origin{Event::Clock::now(), mark()});
  return std::make_unique<Marker>(*this, origin_);
}

/// It waits on a marker, since clFinish need not report a command that has failed.
void Queue::wait() {
  try {
    if (!culprits_.empty())
      download(&fault_, {common_.get(), offsetof(Common, fault)}, CopyRows::one(sizeof fault_));
    drain_backlog();
    wait_for(mark().get());
    batch_ends_.clear();
    open_batch_work_ = 0;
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
  upload({common_.get(), offsetof(Common, fault)}, &fault_, CopyRows::one(sizeof fault_));
  wait();
  raise(fault, *culprit);
}

cl_kernel Queue::kernel_of(const Program& program) {
  Owned<cl_kernel>& kernel = kernels_[&program];
  if (!kernel) kernel = PLAIT_CL_MAKE(clCreateKernel, program.handle.get(), program.kernel);
  return kernel.get();
}

void Queue::launch(Launch launch) {
  const auto site = static_cast<cl_int>(culprits_.size());
  if (launch.culprit != nullptr) culprits_.push_back(launch.culprit);
  // A long kernel goes in parts. Only the last may have spare groups, so the others are whole lines of the
  // grid.
  const auto line = static_cast<int64_t>(widest_grid / launch.program->group_size);
  const int64_t groups = launch.groups;
  const double group_work = launch.work / static_cast<double>(groups);
  int64_t share = launch.work > batch_work_
                      ? std::max(static_cast<int64_t>(batch_work_ / group_work) + 1, compute_units_)
                      : groups;
  if (share < groups && share > line) share -= share % line;
  const auto shared = std::make_shared<const Launch>(std::move(launch));
  for (int64_t first = 0; first < groups; first += share) {
    const int64_t count = std::min(share, groups - first);
    submit({[=, this] { enqueue_groups(*shared, site, first, count); },
            group_work * static_cast<double>(count), group_work > 2 * batch_work_per_unit});
  }
}

void Queue::enqueue_groups(const Launch& launch, cl_int site, int64_t first, int64_t count) {
  const Program& program = *launch.program;
  cl_kernel kernel = kernel_of(program);
  cl_uint position = 0;
  const auto pass = [&](const void* value, size_t size) {
    PLAIT_CL(clSetKernelArg, kernel, position++, size, value);
  };
  cl_mem common = common_.get();
  const auto first_group = static_cast<cl_int>(first);
  pass(launch.parameters.data(), launch.parameters.size());
  pass(static_cast<const void*>(&common), sizeof(cl_mem));
  pass(&site, sizeof site);
  pass(&first_group, sizeof first_group);
  for (const DevicePointer operand : launch.operands) {
    const cl_ulong offset = operand.offset;
    pass(static_cast<const void*>(&operand.handle), sizeof(cl_mem));
    pass(&offset, sizeof offset);
  }

  const int64_t lines = ceil_div(count, static_cast<int64_t>(widest_grid / program.group_size));
  const size_t local[] = {program.group_size, 1};
  const size_t global[] = {ceil_div(count, lines) * program.group_size, static_cast<size_t>(lines)};
  PLAIT_CL(clEnqueueNDRangeKernel, queue_.get(), kernel, 2, nullptr, global, local, 0, nullptr, nullptr);
}

}  // namespace plait::opencl
