// A run's stream, over a channel of its own.
//
// Nothing can take work back from a driver. So it is given only two short batches at a time, and the rest
// waits here, where a run that is stopped can drop it. One work-group cannot be cut, so nothing is queued
// behind a long one, and a stopped run leaves it running.
#pragma once

#include <deque>
#include <functional>
#include <vector>

#include "backends/gpu/programs.hpp"
#include "device/driver.hpp"

namespace plait::gpu {

struct Launch {
  const Program* program = nullptr;
  std::string parameters;
  std::vector<DevicePointer> operands;
  int64_t groups = 0;
  double work = 0;  ///< an estimate of its time, in operations of a matrix product
  const std::string* culprit =
      nullptr;  ///< given for a kernel that may report a fault; it lasts until `finish`
};

class Queue final : public Stream {
 public:
  explicit Queue(Port& port);

  void upload(DevicePointer to, const void* from, CopyRows rows) override;
  void download(void* to, DevicePointer from, CopyRows rows) override;
  void copy(DevicePointer to, DevicePointer from, CopyRows rows) override;
  void follow(void* foreign) override;
  std::unique_ptr<Event> record() override;
  void finish() override;
  bool abandon() override;

  void launch(Launch launch);

 private:
  class Marker;
  struct Command {
    std::function<void()> enqueue;
    double work = 0;
    bool is_long = false;  ///< each of its work-groups takes longer than a stopped run should wait
  };

  /// Gives the command to the driver, or puts it in the backlog if the driver has enough.
  void submit(Command command);
  void enqueue(const Command& command);
  /// Feeds the whole backlog to the driver, as it finishes each batch. A run can be stopped in between.
  void drain_backlog();
  void await_long_kernel();
  template <class Host>
  void copy_across(DevicePointer device, Host* host, CopyRows rows);
  void enqueue_groups(const Launch& launch, int site, int64_t first, int64_t count);
  void wait();

  const Traits& traits_;
  std::unique_ptr<DeviceBlock> common_;
  std::unique_ptr<Channel> channel_;
  double batch_work_;
  parameters::Fault fault_{};

  // These concern the work since the last `finish`.
  std::deque<Command> backlog_;
  std::deque<std::unique_ptr<Mark>> batch_ends_;  // of the full batches that the driver may still be running
  double open_batch_work_ = 0;
  std::unique_ptr<Mark> before_long_kernel_;  // if the last batch may still be running one
  std::vector<const std::string*> culprits_;
  struct Origin;
  std::shared_ptr<const Origin> origin_;
};

}  // namespace plait::gpu
