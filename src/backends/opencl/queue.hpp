// A run's own command queue and kernel objects. OpenCL keeps a kernel's arguments in the object, so runs
// cannot share one.
#pragma once

#include <unordered_map>
#include <vector>

#include "backends/opencl/programs.hpp"
#include "device/driver.hpp"

namespace plait::opencl {

class Queue final : public Stream {
 public:
  /// In work-items. PoCL compiles a kernel again for a longer side, and some GPUs cannot run one.
  static constexpr size_t widest_grid = 65534;

  Queue(cl_context context, cl_device_id device);

  void upload(DevicePointer to, const void* from, Rows rows) override;
  void download(void* to, DevicePointer from, Rows rows) override;
  std::unique_ptr<Event> record() override;
  void finish() override;

  /// `culprit` is given for a kernel that may report a fault, and lasts until `finish`.
  void launch(const Program& program, std::string_view parameters, std::span<const DevicePointer> operands,
              int64_t groups, const std::string* culprit);

 private:
  class Marker;

  Owned<cl_event> mark();
  cl_kernel kernel_of(const Program& program);
  void wait();

  Owned<cl_command_queue> queue_;
  Owned<cl_mem> common_;
  std::unordered_map<const Program*, Owned<cl_kernel>> kernels_;
  parameters::Fault fault_{};

  // These concern the work since the last `finish`.
  std::vector<const std::string*> culprits_;
  struct Origin;
  std::shared_ptr<const Origin> origin_;
};

}  // namespace plait::opencl
