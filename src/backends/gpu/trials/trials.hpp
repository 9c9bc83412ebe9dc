// Small problems for each kernel, with answers from plain loops on the host. A program must pass before it is
// used or cached, so that a compiler or a card that plait has never met cannot give wrong values in silence.
#pragma once

#include "backends/gpu/programs.hpp"

namespace plait::gpu {

/// Throws DeviceError if a value is wrong.
void try_out(Port& port, const Program& program);

}  // namespace plait::gpu
