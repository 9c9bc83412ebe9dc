// The CPU backend: tuned kernels, on the widest vectors and the best matrix unit that the processor has.
#pragma once

#include <memory>
#include <string_view>

#include "backends/common/backend.hpp"
#include "kernels/machine.hpp"

namespace plait::cpu {

/// The best SIMD target, or what PLAIT_SIMD names now: a target, and perhaps "+" and a matrix unit to force.
/// Throws DeviceError if this build or this processor lacks it. A size of 0 stands for that of the
/// processor's L2 cache.
kernels::Machine chosen_machine(int64_t cache_bytes = 0);

/// The kernels that it compiles may outlive it. It packs large weights on that many threads; 0 is the whole
/// pool.
std::unique_ptr<Backend> make_backend(const kernels::Machine& machine, unsigned threads = 0,
                                      bool may_rewrite = true);

}  // namespace plait::cpu
