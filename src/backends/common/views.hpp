// Kernels that suit every backend, because they need only strides and the backend's copier.
#pragma once

#include <memory>

#include "backends/common/backend.hpp"

namespace plait {

using KernelPtr = std::unique_ptr<Kernel>;

/// A kernel with no state but what `lower(lowering)` has captured.
template <class Lower>
KernelPtr make_kernel(Lower lower) {
  struct Simple final : Kernel {
    explicit Simple(Lower function) : function(std::move(function)) {}
    bool lower(Lowering& lowering) const override { return function(lowering); }
    Lower function;
  };
  return std::make_unique<Simple>(std::move(lower));
}

// Each gives null for a node that is not of its family, and takes any type.

/// Of these kernels only Gather's may decline: it takes one index that is in range.
KernelPtr compile_view(const Node& node);
/// The kernel declines negative pads, and reflected or wrapped borders that are wider than the input.
KernelPtr compile_pad(const Node& node);

}  // namespace plait
