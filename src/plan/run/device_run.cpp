#include "plan/run/device_run.hpp"

#include <deque>

#include "backends/common/kept_caches.hpp"
#include "device/guard.hpp"
#include "engine/tasks/task_group.hpp"
#include "tensor/device_elements.hpp"

namespace plait {
namespace {

class DeviceRun {
 public:
  DeviceRun(const Schedule& schedule, const Plan& plan, const RunMemory& memory, RunContext& context)
      : schedule_(schedule), plan_(plan), memory_(memory), context_(context), stream_(*schedule.device) {
    if (schedule.guard == Guard::none) arena_.emplace(context.arenas, plan.arena_bytes);
    for (size_t i = 0; i < plan.buffers.size(); ++i) buffers_.push_back(locate(i));
    for (const auto* transfers : {&plan.uploads, &plan.downloads}) {
      for (const Plan::Transfer& transfer : *transfers) {
        const DeviceElements* elements = on_device(transfer);
        if (elements != nullptr && transfer.is_whole)
          buffers_[transfer.device.buffer] = {.handle = elements->handle, .is_passing = true};
      }
    }
    frame_.device_buffers = buffers_.data();
    frame_.caches = context.settings.caches;
  }

  ~DeviceRun() {
    events_.clear();
    if (!stream_.abandon()) return;
    if (arena_) arena_->discard();
    for (const Tensor& output : memory_.outputs) {
      if (DeviceElements* elements = device_elements(output)) elements->may_recycle = false;
    }
  }
  DeviceRun(const DeviceRun&) = delete;
  DeviceRun& operator=(const DeviceRun&) = delete;

  void run() {
    frame_.stream = &stream_.use();
    const StartedDevice& device = *schedule_.device;
    if (device.attributes().is_concurrent) {
      context_.team.check_stop();
      if (const std::optional<void*>& callers = context_.settings.stream) frame_.stream->follow(*callers);
      upload();
      launch(false);
      download();
    } else {
      queue_from_lanes(device);
    }
    // Events tell the time best while the stream is still at work.
    if (!events_.empty()) report_steps();
    try {
      stream_.finish();
    } catch (const Invalid&) {
      rethrow_with_context(fmt::format("on device '{}'", device.name()), Blame::input);
    }
    for (const GuardedBuffer& guard : guards_) guard.verify();
    context_.team.check_stop();
  }

 private:
  void queue_from_lanes(const StartedDevice& device) {
    TaskGroup tasks;
    const engine::Var order;
    tasks.push([this] { upload(); }, {.writes = {order}, .lane = device.copy_lane()});
    tasks.push([&] { launch(tasks.stopped()); }, {.writes = {order}, .lane = device.launch_lane()});
    tasks.push([this] { download(); }, {.writes = {order}, .lane = device.copy_lane()});
    tasks.wait(context_.team);
  }

  DevicePointer locate(size_t index) {
    const Plan::Buffer& buffer = plan_.buffers[index];
    if (buffer.kind == Plan::Buffer::Kind::resident) return {schedule_.residents.at(buffer.index).handle()};
    if (arena_) return {arena_->data(), buffer.index};
    const auto& [bytes, owner] = plan_.bounds[index];
    if (schedule_.guard == Guard::exact)
      return {blocks_.emplace_back(schedule_.device->allocate(bytes)).handle()};
    return guards_.emplace_back(*schedule_.device, bytes, owner != nullptr ? owner->label() : "a copy")
        .pointer();
  }

  /// If the caller's side of the transfer lies on the device too.
  const DeviceElements* on_device(const Plan::Transfer& transfer) const {
    using Kind = Plan::Buffer::Kind;
    const auto [kind, index] = transfer.host;
    return kind == Kind::constant
               ? nullptr
               : device_elements((kind == Kind::input ? memory_.inputs : memory_.outputs)[index]);
  }

  /// A State's caches stand for the presents.
  bool only_makes_a_present(const Plan::Entry& entry) const {
    return frame_.caches != nullptr && entry.node != Plan::no_node &&
           frame_.caches->plan->present_casts.contains(schedule_.nodes[entry.node].node);
  }

  std::byte* on_host(const Plan::Transfer& transfer) const {
    return plan_.locate(transfer.host, memory_) + transfer.host_offset;
  }

  void upload() {
    for (GuardedBuffer& guard : guards_) guard.arm(*frame_.stream);
    for (const Plan::Transfer& transfer : plan_.uploads) {
      if (on_device(transfer) == nullptr) {
        frame_.stream->upload(frame_.on_device(transfer.device), on_host(transfer), transfer.rows);
      } else {
        require<DeviceError>(transfer.is_whole, "the device '{}' needs an input in a layout of its own",
                             schedule_.device->name());
      }
    }
  }

  void launch(const std::atomic<bool>& stopped) {
    const bool timed = context_.settings.observer != nullptr;
    if (timed) events_.push_back(frame_.stream->record());
    for (const Plan::Entry& entry : plan_.steps) {
      if (stopped) return;
      try {
        if (!only_makes_a_present(entry)) entry.step(frame_);
      } catch (const Error&) {
        if (entry.node == Plan::no_node) throw;
        rethrow_with_context(schedule_.nodes[entry.node].node->label(), Blame::input);
      }
      if (timed) events_.push_back(frame_.stream->record());
    }
  }

  void download() {
    for (const Plan::Transfer& transfer : plan_.downloads) {
      if (!memory_.outputs[transfer.host.index]) continue;
      const DevicePointer from = frame_.on_device(transfer.device);
      if (const DeviceElements* elements = on_device(transfer); elements == nullptr) {
        frame_.stream->download(on_host(transfer), from, transfer.rows);
      } else if (!transfer.is_whole) {
        frame_.stream->copy({elements->handle, transfer.host_offset}, from, transfer.rows);
      }
    }
    for (GuardedBuffer& guard : guards_) guard.read_back(*frame_.stream);
  }

  void report_steps() {
    std::vector<Event::Clock::time_point> times;
    times.reserve(events_.size());
    for (const auto& event : events_) times.push_back(event->wait());
    events_.clear();
    for (size_t i = 0; i < plan_.steps.size(); ++i) {
      if (plan_.steps[i].node == Plan::no_node) continue;
      context_.settings.observer->stepped(plan_.describe(schedule_, plan_.steps[i], context_.steps_done++),
                                          times[i], times[i + 1]);
    }
  }

  const Schedule& schedule_;
  const Plan& plan_;
  const RunMemory& memory_;
  RunContext& context_;
  std::optional<ArenaPool::Loan> arena_;
  std::deque<GuardedBuffer> guards_;  // replace the arena under PLAIT_GUARD=1
  std::vector<DeviceMemory> blocks_;  // replace the arena under PLAIT_GUARD=exact
  std::vector<DevicePointer> buffers_;
  Frame frame_{};
  // After the memory, so that the stream has come to rest before any is given back.
  StartedDevice::StreamLoan stream_;
  std::vector<std::unique_ptr<Event>> events_;  // before the first step, and after each
};

}  // namespace

void run_on_device(const Schedule& schedule, const Plan& plan, const RunMemory& memory, RunContext& context) {
  DeviceRun(schedule, plan, memory, context).run();
}

}  // namespace plait
