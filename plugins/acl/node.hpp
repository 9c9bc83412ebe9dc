// plait's accessors as small C++ types.
#pragma once

#include <plait/plugin.h>

#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace acl {

extern const plait_plugin_host* host;

using Sizes = std::vector<int64_t>;

/// The library cannot do this. The message is the reason that the user sees.
struct Declined : std::runtime_error {
  using std::runtime_error::runtime_error;
};

void decline_unless(bool condition, const std::string& reason);

/// A tensor of plait's. An omitted one tests false.
struct Value {
  const plait_plugin_tensor* handle = nullptr;

  explicit operator bool() const { return handle != nullptr; }
  int32_t type() const { return host->tensor_type(handle); }
  int32_t rank() const { return host->tensor_rank(handle); }
  int32_t role() const { return host->tensor_role(handle); }
  Sizes shape() const;
  int64_t size() const;
  /// Null unless it is a constant.
  template <class T = void>
  const T* data() const {
    return static_cast<const T*>(host->tensor_data(handle));
  }
};

struct Node {
  const plait_plugin_node* handle = nullptr;

  std::string_view op() const { return host->node_domain(handle)[0] == '\0' ? host->node_op(handle) : ""; }
  size_t input_count() const { return host->node_input_count(handle); }
  Value input(size_t index) const { return {host->node_input(handle, index)}; }
  Value output(size_t index = 0) const { return {host->node_output(handle, index)}; }
  int64_t integer(const char* name, int64_t fallback) const {
    return host->attribute_int(handle, name, fallback);
  }
  float real(const char* name, float fallback) const { return host->attribute_float(handle, name, fallback); }
  /// Empty if it is absent.
  Sizes integers(const char* name) const;
};

/// Nodes that become one of the library's functions, each the only reader of the one before.
using Chain = std::vector<Node>;

}  // namespace acl
