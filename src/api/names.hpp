// Searching and listing things that have a `name`: inputs, outputs and devices.
#pragma once

#include <string>
#include <string_view>

#include "base/error.hpp"

namespace plait::detail {

/// Null if no item has that name.
template <class Items>
const typename Items::value_type* find_name(const Items& items, std::string_view name) {
  for (const auto& item : items) {
    if (item.name == name) return &item;
  }
  return nullptr;
}

/// Such as "'a', 'b'", for messages. A very long list is cut short.
template <class Items>
std::string quoted_names(const Items& items) {
  constexpr size_t most = 20;
  std::string text;
  for (size_t i = 0; i < items.size(); ++i) {
    if (i == most) return fmt::format("{} and {} more", text, items.size() - most);
    text += fmt::format("{}'{}'", i == 0 ? "" : ", ", items[i].name);
  }
  return text.empty() ? "none" : text;
}

}  // namespace plait::detail
