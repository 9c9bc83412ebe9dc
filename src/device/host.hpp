// The CPU as a device. Its streams do their work at once.
#pragma once

#include "device/registry.hpp"

namespace plait {

inline constexpr std::string_view host_name = "cpu";

DeviceKind host_kind();

}  // namespace plait
