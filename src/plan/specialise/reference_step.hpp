// Running a node by its reference kernel, where there is no tuned one or none is wanted.
#pragma once

#include "backends/common/lowering.hpp"

namespace plait {

void lower_to_reference(const Node& node, Lowering& lowering);

/// The copier for a plan of reference kernels, all of whose tensors are dense.
Step copy_dense(const Place& from, const Place& to);

}  // namespace plait
