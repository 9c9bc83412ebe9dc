// Keys and values of text, which C reads as two arrays.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace plait::ort {

using Entries = std::map<std::string, std::string, std::less<>>;

/// Null if there is no such key.
const char* find_entry(const Entries& entries, std::string_view key);

struct Pairs {
  explicit Pairs(Entries given = {}) : entries(std::move(given)) { refresh(); }
  Pairs(const Pairs&) = delete;
  Pairs& operator=(const Pairs&) = delete;
  /// Points the arrays at the entries.
  void refresh();

  Entries entries;
  std::vector<const char*> keys, values;
};

}  // namespace plait::ort
