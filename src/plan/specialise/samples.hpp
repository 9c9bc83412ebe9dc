// Whether a batch may run a few samples at a time, which keeps a large one's tensors in the cache.
#pragma once

#include "plan/specialise/segmentation.hpp"

namespace plait {

/// True if the segment has one input, and each index along its first axis affects only that index of every
/// output.
bool keeps_samples_apart(const Subgraph& part);

}  // namespace plait
