// JSON in and out. This header is slow to compile, so only the files that print results include it.
#pragma once

#include <fmt/core.h>

#include <nlohmann/json.hpp>

namespace plait::cli {

using Json = nlohmann::ordered_json;

/// On one line, so that several results make JSON Lines. Bytes that are not UTF-8 are replaced.
inline std::string one_line(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}
inline void print_json(const Json& value) { fmt::print("{}\n", one_line(value)); }

inline std::string text_of(const Json& object, const char* key) { return object.at(key).get<std::string>(); }

}  // namespace plait::cli
