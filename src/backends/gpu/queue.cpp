#include "backends/gpu/queue.hpp"

#include <array>
#include <cstddef>
#include <thread>
#include <utility>

#include "base/checkpoint.hpp"
#include "base/rounding.hpp"

namespace plait::gpu {
namespace {

using parameters::Common;
using parameters::Fault;

/// About 10 ms for a CPU's core, and a few for a GPU's compute unit.
constexpr double batch_work_per_unit = 5e8;
/// With two, the device has the next at hand while the host learns that one has ended.
constexpr size_t most_batches = 2;
/// A copy of this size counts as a batch: some milliseconds over PCIe, or into new pages of the host's.
constexpr size_t batch_bytes = size_t{16} << 20;

bool is_one_run(CopyRows rows) { return rows.count == 1 || rows.pitch == rows.bytes; }

template <class T>
std::string_view bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value),
          sizeof value};  // NOLINT(bugprone-sizeof-expression): a handle
}

[[noreturn]] void raise(const Fault& fault, const std::string& culprit) {
  const auto value = static_cast<int64_t>(uint64_t{fault.high} << 32 | fault.low);
  switch (fault.kind) {
    case parameters::fault_division:
      fail<InputError>("{}: cannot divide the integer {} by zero", culprit, value);
    case parameters::fault_position:
      fail<InputError>("{}: a token is at position {}, but the rotary tables have {} positions", culprit,
                       value, fault.size);
    case parameters::fault_last_key:
      fail<InputError>("{}: a sample's last key is at position {}, but the total length is {}", culprit,
                       value, fault.size);
    case parameters::fault_past:
      fail<InputError>("{}: a sample needs {} past keys, but the past has {}", culprit, value, fault.size);
    default:
      fail<InputError>("{}: index {} is out of range for an axis of size {}", culprit, value, fault.size);
  }
}

}  // namespace

/// Ties the device's timer to the host's clock: both tell when this marker was queued.
struct Queue::Origin {
  Event::Clock::time_point on_host;
  std::unique_ptr<Mark> marker;
};

class Queue::Marker final : public Event {
 public:
  Marker(Queue& queue, std::shared_ptr<const Origin> origin) : queue_(queue), origin_(std::move(origin)) {
    queue.submit({[&queue, event = event_] { *event = queue.channel_->mark(); }});
  }

  Clock::time_point wait() override {
    if (!*event_) queue_.drain_backlog();
    return origin_->on_host + (*event_)->since(*origin_->marker);
  }

 private:
  Queue& queue_;
  std::shared_ptr<const Origin> origin_;
  std::shared_ptr<std::unique_ptr<Mark>> event_ =
      std::make_shared<std::unique_ptr<Mark>>();  // null while in the backlog
};

Queue::Queue(Port& port)
    : traits_(port.traits()),
      common_(port.allocate(sizeof(Common))),
      channel_(port.make_channel()),
      batch_work_(batch_work_per_unit * static_cast<double>(traits_.compute_units)) {
  static constexpr Common empty{};
  upload({common_->handle}, &empty, CopyRows::one(sizeof empty));
}

void Queue::submit(Command command) {
  if (backlog_.empty() && batch_ends_.size() < most_batches && !before_long_kernel_) return enqueue(command);
  backlog_.push_back(std::move(command));
}

void Queue::enqueue(const Command& command) {
  if (command.is_long) before_long_kernel_ = channel_->mark();
  command.enqueue();
  open_batch_work_ += command.work;
  if (open_batch_work_ < batch_work_ && !command.is_long) return;
  open_batch_work_ = 0;
  batch_ends_.push_back(channel_->mark());
  channel_->flush();
}

void Queue::drain_backlog() {
  for (; !backlog_.empty(); backlog_.pop_front()) {
    await_long_kernel();
    if (batch_ends_.size() == most_batches) {
      batch_ends_.front()->wait();
      batch_ends_.pop_front();
      checkpoint_now();
    }
    enqueue(backlog_.front());
  }
  await_long_kernel();
}

void Queue::await_long_kernel() {
  if (!before_long_kernel_) return;
  while (batch_ends_.back()->is_pending()) {
    checkpoint_now();
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  before_long_kernel_ = {};
}

bool Queue::abandon() {
  backlog_.clear();
  if (before_long_kernel_) {
    try {
      before_long_kernel_->wait();
      return true;
    } catch (const DeviceError&) {
      before_long_kernel_ = nullptr;
    }
  }
  channel_->finish();
  return false;
}

template <class Host>
void Queue::copy_across(DevicePointer device, Host* host, CopyRows rows) {
  const auto submit_piece = [&](size_t on_device, size_t on_host, CopyRows piece) {
    const DevicePointer at{device.handle, device.offset + on_device};
    const auto enqueue_piece = [=, this] {
      if constexpr (std::is_const_v<Host>) {
        channel_->write(at, host + on_host, piece);
      } else {
        channel_->read(host + on_host, at, piece);
      }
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
  copy_across(to, static_cast<const std::byte*>(from), rows);
}

void Queue::download(void* to, DevicePointer from, CopyRows rows) {
  copy_across(from, static_cast<std::byte*>(to), rows);
}

void Queue::copy(DevicePointer to, DevicePointer from, CopyRows rows) {
  if (is_one_run(rows)) rows = CopyRows::one(rows.count * rows.bytes);
  if (rows.bytes > 0) submit({[=, this] { channel_->copy(to, from, rows); }});
}

void Queue::follow(void* foreign) { channel_->follow(foreign); }

std::unique_ptr<Event> Queue::record() {
  if (!origin_) origin_ = std::make_shared<Origin>(Origin{Event::Clock::now(), channel_->mark()});
  return std::make_unique<Marker>(*this, origin_);
}

/// It waits on a mark, since a channel's `finish` need not report a command that has failed.
void Queue::wait() {
  try {
    if (!culprits_.empty())
      download(&fault_, {common_->handle, offsetof(Common, fault)}, CopyRows::one(sizeof fault_));
    drain_backlog();
    channel_->mark()->wait();
    batch_ends_.clear();
    open_batch_work_ = 0;
  } catch (const DeviceError&) {
    // Queued copies must not outlive the host's memory.
    channel_->finish();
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
  upload({common_->handle, offsetof(Common, fault)}, &fault_, CopyRows::one(sizeof fault_));
  wait();
  raise(fault, *culprit);
}

void Queue::launch(Launch launch) {
  const auto site = static_cast<int>(culprits_.size());
  if (launch.culprit != nullptr) culprits_.push_back(launch.culprit);
  // A long kernel goes in parts. Only the last may have spare groups, so the others are whole lines of the
  // grid.
  const auto line = static_cast<int64_t>(traits_.widest_grid / launch.program->group_size);
  const int64_t groups = launch.groups;
  const double group_work = launch.work / static_cast<double>(groups);
  int64_t share = launch.work > batch_work_
                      ? std::max(static_cast<int64_t>(batch_work_ / group_work) + 1, traits_.compute_units)
                      : groups;
  if (share < groups && share > line) share -= share % line;
  const auto shared = std::make_shared<const Launch>(std::move(launch));
  for (int64_t first = 0; first < groups; first += share) {
    const int64_t count = std::min(share, groups - first);
    submit({[=, this] { enqueue_groups(*shared, site, first, count); },
            group_work * static_cast<double>(count), group_work > 2 * batch_work_per_unit});
  }
}

void Queue::enqueue_groups(const Launch& launch, int site, int64_t first, int64_t count) {
  const Program& program = *launch.program;
  const auto first_group = static_cast<int>(first);
  // As COMMON and OPERAND declare them.
  constexpr size_t most_operands = 8;
  std::array<std::string_view, 4 + 2 * most_operands> arguments{launch.parameters, bytes_of(common_->handle),
                                                                bytes_of(site), bytes_of(first_group)};
  size_t used = 4;
  for (const DevicePointer& operand : launch.operands) {
    arguments.at(used++) = bytes_of(operand.handle);
    arguments.at(used++) = bytes_of(operand.offset);
  }
  const int64_t lines = ceil_div(count, static_cast<int64_t>(traits_.widest_grid / program.group_size));
  // CUDA replays a series of launches only with the same addresses, so such a launch goes by itself.
  const bool is_apart =
      traits_.has_addresses && std::ranges::any_of(launch.operands, &DevicePointer::is_passing);
  if (is_apart) channel_->flush();
  channel_->launch(
      *program.code,
      {program.group_size, static_cast<size_t>(ceil_div(count, lines)), static_cast<size_t>(lines)},
      {arguments.data(), used});
  if (is_apart) channel_->flush();
}

}  // namespace plait::gpu
