// Offers nodes to a plug-in, and has it compile each of its partitions for each new signature.
#pragma once

#include "backends/common/backend.hpp"
#include "backends/plugin/driver.hpp"

namespace plait::plugin {

std::unique_ptr<Backend> make_backend(Context context, StartedDevice& device);

}  // namespace plait::plugin
