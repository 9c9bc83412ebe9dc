// plait devices: what --device can name.
#include "commands.hpp"
#include "json.hpp"

namespace plait::cli {

bool list_devices(const Options& options) {
  Json list = Json::array();
  for (const auto& [name, type, description] : devices()) {
    list.push_back({{"name", name}, {"type", type}, {"description", description}});
    if (!options.json) fmt::print("{:<10} {:<8} {}\n", name, type, description);
  }
  if (options.json) print_json(list);
  return true;
}

}  // namespace plait::cli
