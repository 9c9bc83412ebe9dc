// Convolutions in one or two dimensions whose weights are not constant, so that each run packs them.
#pragma once

#include "backends/cpu/context.hpp"
#include "ops/nn/conv.hpp"

namespace plait::cpu {

// No input is empty.
void lower_computed(Lowering& lowering, const kernels::Machine& machine, const Conv& op);
void lower_computed(Lowering& lowering, const kernels::Machine& machine, const ConvTranspose& op);

/// Floats that a kernel packed at load, or that a step has.
struct PackedAt {
  const float* in(const Frame& frame) const { return address ? frame.at(address) : constant; }

  const float* constant = nullptr;
  Address address;
};

/// A node's bias, or zeros, as `groups` runs that are each padded with zeros to `padded` elements.
Address padded_bias(Lowering& lowering, int64_t groups, int64_t padded);

}  // namespace plait::cpu
