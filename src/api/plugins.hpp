// Loading plug-ins: those that a caller names, and those in PLAIT_PLUGINS.
#pragma once

#include <plait/plugin.h>

namespace plait::detail {

/// What every plug-in is given.
extern const plait_plugin_host plugin_host;

/// Comes before whatever a plug-in could change the outcome of. Throws DeviceError each time, for as long as
/// one of them cannot be loaded.
void load_environment_plugins();

}  // namespace plait::detail
