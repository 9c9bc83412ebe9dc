#include "api/plugins.hpp"

#include <algorithm>
#include <cstdlib>
#include <plait/runtime.hpp>
#include <utility>

#include "api/c_status.hpp"
#include "backends/plugin/driver.hpp"
#include "backends/plugin/library.hpp"
#include "function/provider.hpp"

namespace plait {
namespace {

struct Loaded {
  plugin::Entry entry;
  const Loaded* previous;
};

/// Held while a plug-in loads. Its `initialise` may look up a function, which comes back here.
constinit PerProcess<std::recursive_mutex> loading;
// Both are written under that lock, each in one step, so that a forked child finds them whole.
constinit std::atomic<const Loaded*> last_loaded = nullptr;
constinit std::atomic<bool> environment_loaded = false;
thread_local bool inside_plugin = false;

bool is_loaded(plugin::Entry entry) {
  for (const Loaded* loaded = last_loaded; loaded != nullptr; loaded = loaded->previous) {
    if (loaded->entry == entry) return true;
  }
  return false;
}

void initialise(const plugin::Tables& tables) {
  const struct Inside {
    bool before = std::exchange(inside_plugin, true);
    ~Inside() { inside_plugin = before; }
  } inside;
  detail::throw_if_failed("its initialise", [&] { return tables.initialise(&detail::plugin_host); });
}

void load_file(const std::filesystem::path& path, std::string_view origin) {
  try {
    const plugin::Entry entry = plugin::open_library(path);
    const std::lock_guard lock(loading.get());
    if (is_loaded(entry)) return;
    const plugin::Tables tables = plugin::negotiate(entry);
    std::optional<DeviceKind> kind;
    if (tables.device) kind = plugin::make_kind(*tables.device);
    // First, so that a plug-in that is turned away has registered no functions.
    if (kind) require_free(*kind);
    initialise(tables);
    if (kind) register_kind(std::move(*kind));
    last_loaded = new Loaded{entry, last_loaded};
  } catch (const Error& error) {
    fail<DeviceError>("cannot load the plug-in '{}'{}: {}", path.string(), origin, error.what());
  }
}

[[gnu::constructor]] void provide_functions() { set_function_provider(detail::load_environment_plugins); }

}  // namespace

void detail::load_environment_plugins() {
  if (environment_loaded || inside_plugin) return;
  // A set-user-ID program must not run code that its caller names.
  const char* const setting = secure_getenv("PLAIT_PLUGINS");
  const std::string list = setting != nullptr ? setting : "";
  for (size_t start = 0, end = 0; start < list.size(); start = end + 1) {
    end = std::min(list.find(':', start), list.size());
    if (end > start) load_file(list.substr(start, end - start), " of PLAIT_PLUGINS");
  }
  environment_loaded = true;
}

void load_plugin(const std::filesystem::path& path) {
  detail::load_environment_plugins();
  load_file(path, "");
}

}  // namespace plait

plait_status plait_load_plugin(const char* path) {
  return plait::detail::guarded([&] { plait::load_plugin(plait::detail::not_null(path, "path")); });
}
