// A plug-in's device as one of plait's: its memory, streams and events, with the host's standing in for those
// that it does not have.
#pragma once

#include "backends/plugin/gate.hpp"
#include "device/registry.hpp"

namespace plait::plugin {

/// One device of a plug-in's kind, after its start. Neither member is ever freed.
struct Context {
  const Gate& gate;
  void* device;
};

/// `table` has been through `negotiate`.
DeviceKind make_kind(const plait_plugin_device& table);

/// What the plug-in knows one of this driver's streams by.
void* handle_of(Stream& stream);

}  // namespace plait::plugin
