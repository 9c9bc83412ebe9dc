// What kernels know of the processor, and of the precision that is asked of them, when a plan is made. The
// cache's size and the number of threads only steer how work is cut, which changes no result.
#pragma once

#include <cstdint>

#include "kernels/simd_target.hpp"

namespace plait::kernels {

struct Machine {
  /// A size of 0 stands for that of the processor's L2 cache. `present` include those that `target` needs.
  Machine(const SimdTarget& target, int64_t cache_bytes, Features present = processor_features());

  Machine with_threads(int64_t count) const {
    Machine machine = *this;
    machine.threads = count;
    return machine;
  }

  /// Of the left factor of a product on pieces.
  int pieces() const { return static_cast<int>(precision); }

  /// Whether the features and `forced` allow it. It may yet have to ask for permission.
  bool offers(const MicroKernel& kernel) const {
    return features.contains(kernel.needs) && (forced.empty() ? !kernel.is_model : kernel.name == forced);
  }
  /// The fastest that it offers for this precision, or null.
  const PieceMicroKernel* piece_product() const;
  /// The names that `forced` may have.
  std::vector<std::string_view> unit_names() const;

  const SimdTarget* simd;
  Features features;
  int64_t l2_floats;
  int64_t threads = 1;
  Precision precision = Precision::highest;
  /// If not empty, the micro-kernels of this name take every product that they can, whatever it costs, and
  /// the target's plain ones take the rest.
  std::string_view forced;
};

}  // namespace plait::kernels
