#include "ops/support/attributes.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace plait {
namespace {

// In the order of Attribute's alternatives.
constexpr std::string_view kind_names[] = {
    "an integer",         "a float",          "a string",          "a tensor",
    "a list of integers", "a list of floats", "a list of strings",
};

auto named(std::string_view name) {
  return [name](const std::pair<std::string, Attribute>& item) { return item.first == name; };
}

}  // namespace

void Attributes::set(std::string name, Attribute value) {
  std::erase_if(items_, named(name));
  items_.emplace_back(std::move(name), std::move(value));
}

bool Attributes::has(std::string_view name) const {
  return std::any_of(items_.begin(), items_.end(), named(name));
}

template <class T>
std::optional<T> Attributes::take(std::string_view name) {
  const auto item = std::find_if(items_.begin(), items_.end(), named(name));
  if (item == items_.end()) return std::nullopt;
  T* const found = std::get_if<T>(&item->second);
  if (found == nullptr) {
    fail("attribute '{}' is {}; expected {}", name, kind_names[item->second.index()],
         kind_names[Attribute(T()).index()]);
  }
  std::optional<T> value = std::move(*found);
  items_.erase(item);
  return value;
}

template <class T>
T Attributes::take_required(std::string_view name) {
  require(has(name), "the required attribute '{}' is missing", name);
  return *take<T>(name);
}

#define PLAIT_ATTRIBUTE_TYPE(...)                                         \
  template std::optional<__VA_ARGS__> Attributes::take(std::string_view); \
  template __VA_ARGS__ Attributes::take_required(std::string_view)
PLAIT_ATTRIBUTE_TYPE(int64_t);
PLAIT_ATTRIBUTE_TYPE(float);
PLAIT_ATTRIBUTE_TYPE(std::string);
PLAIT_ATTRIBUTE_TYPE(Tensor);
PLAIT_ATTRIBUTE_TYPE(std::vector<int64_t>);
PLAIT_ATTRIBUTE_TYPE(std::vector<float>);
PLAIT_ATTRIBUTE_TYPE(std::vector<std::string>);
#undef PLAIT_ATTRIBUTE_TYPE

bool Attributes::take_flag(std::string_view name, bool fallback) {
  const auto value = take_or<int64_t>(name, fallback ? 1 : 0);
  require(value == 0 || value == 1, "attribute '{}' is {}; expected 0 or 1", name, value);
  return value == 1;
}

Axes Attributes::take_axes(std::string_view name) {
  const auto values = take_or<std::vector<int64_t>>(name, {});
  return std::span<const int64_t>(values);
}

size_t Attributes::take_position(std::string_view name, std::initializer_list<std::string_view> choices) {
  const auto value = take<std::string>(name);
  // Some exporters write an empty string for the default.
  if (!value || value->empty()) return 0;
  const auto* const found = std::find(choices.begin(), choices.end(), *value);
  if (found != choices.end()) return found - choices.begin();
  std::string expected;
  for (const std::string_view choice : choices) expected.append(expected.empty() ? "" : ", ").append(choice);
  fail("attribute '{}' is '{}'; expected one of {}", name, *value, expected);
}

}  // namespace plait
