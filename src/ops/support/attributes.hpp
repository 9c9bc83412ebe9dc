// A node's attributes as the file gives them, before an operator parses them into its own struct.
#pragma once

#include <cstdint>
#include <optional>
#include <plait/tensor.hpp>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "tensor/shape.hpp"

namespace plait {

using Attribute = std::variant<int64_t, float, std::string, Tensor, std::vector<int64_t>, std::vector<float>,
                               std::vector<std::string>>;

class Attributes {
 public:
  void set(std::string name, Attribute value);
  bool has(std::string_view name) const;
  bool empty() const { return items_.empty(); }
  const std::vector<std::pair<std::string, Attribute>>& items() const { return items_; }
  /// The name of an attribute that nothing has taken, of which there must be one.
  const std::string& first_name() const { return items_.front().first; }

  /// Removes the attribute and returns it, so that what is left at the end is what the operator does not
  /// know. T is one of Attribute's alternatives. Throws Invalid if the attribute has another type.
  template <class T>
  std::optional<T> take(std::string_view name);

  template <class T>
  T take_or(std::string_view name, T fallback) {
    return take<T>(name).value_or(std::move(fallback));
  }

  /// Throws Invalid if it is missing.
  template <class T>
  T take_required(std::string_view name);

  /// An integer that is 0 or 1.
  bool take_flag(std::string_view name, bool fallback = false);

  /// A list with at most one integer per axis; empty if it is missing.
  Axes take_axes(std::string_view name);

  /// A string out of `choices`, as the enumerator with the same position. The first is the default.
  template <class Enum>
  Enum take_choice(std::string_view name, std::initializer_list<std::string_view> choices) {
    return static_cast<Enum>(take_position(name, choices));
  }

 private:
  size_t take_position(std::string_view name, std::initializer_list<std::string_view> choices);

  std::vector<std::pair<std::string, Attribute>> items_;
};

}  // namespace plait
