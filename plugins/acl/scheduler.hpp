// Runs the library's kernels on the calling thread. Its default scheduler starts a thread for each core,
// whatever the quota, and serves one caller at a time. Its own single-threaded one throws on the matrix
// products that are split along two axes.
#pragma once

#include <arm_compute/core/CPP/ICPPKernel.h>
#include <arm_compute/runtime/IScheduler.h>

namespace acl {

class InlineScheduler final : public arm_compute::IScheduler {
 public:
  void set_num_threads(unsigned /*count*/) override {}
  unsigned num_threads() const override { return 1; }

  void schedule(arm_compute::ICPPKernel* kernel, const Hints& hints) override {
    if (hints.split_dimension() == split_dimensions_all) {
      // A default window places this thread in a grid of one by one.
      kernel->run_nd(kernel->window(), this_thread(), arm_compute::Window());
    } else if (has_work(*kernel, hints)) {
      kernel->run(kernel->window(), this_thread());
    }
  }

  void schedule_op(arm_compute::ICPPKernel* kernel, const Hints& hints,
                   arm_compute::ITensorPack& tensors) override {
    if (has_work(*kernel, hints)) kernel->run_op(tensors, kernel->window(), this_thread());
  }

 private:
  void run_workloads(std::vector<Workload>& workloads) override {
    for (const Workload& workload : workloads) workload(this_thread());
  }

  static bool has_work(const arm_compute::ICPPKernel& kernel, const Hints& hints) {
    return kernel.window().num_iterations(hints.split_dimension()) > 0;
  }

  arm_compute::ThreadInfo this_thread() const { return {0, 1, &_cpu_info}; }
};

}  // namespace acl
