// Opening a plug-in's file, agreeing on a version, and checking its tables before anything relies on them.
#pragma once

#include <plait/plugin.h>

#include <filesystem>
#include <optional>

namespace plait::plugin {

using Entry = decltype(&plait_plugin_entry);

/// A plug-in's tables at the size that this build knows, with zeros for what it left out.
struct Tables {
  plait_status (*initialise)(const plait_plugin_host* host);
  std::optional<plait_plugin_device> device;
};

/// These throw DeviceError. The library is never closed.
Entry open_library(const std::filesystem::path& path);
Tables negotiate(Entry entry);

}  // namespace plait::plugin
