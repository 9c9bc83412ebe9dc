#include "node.hpp"

#include <algorithm>

namespace acl {

const plait_plugin_host* host = nullptr;

void decline_unless(bool condition, const std::string& reason) {
  if (!condition) throw Declined(reason);
}

Sizes Value::shape() const {
  const int64_t* const sizes = host->tensor_shape(handle);
  return {sizes, sizes + std::max(rank(), 0)};
}

int64_t Value::size() const {
  int64_t count = 1;
  for (const int64_t size : shape()) count *= size;
  return count;
}

Sizes Node::integers(const char* name) const {
  const int64_t* values = nullptr;
  const size_t count = host->attribute_ints(handle, name, &values);
  return {values, values + count};
}

}  // namespace acl
