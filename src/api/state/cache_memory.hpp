// The memory of one sample's caches, where they follow a CachePlan.
#pragma once

#include "backends/common/kept_caches.hpp"
#include "base/memory.hpp"
#include "device/started_device.hpp"

namespace plait::detail {

/// The host reserves addresses for the whole capacity. A device cannot, so there it doubles as it fills.
class CacheMemory {
 public:
  /// The plan outlives it.
  CacheMemory(const CachePlan& plan, int64_t capacity);

  /// For `tokens`, of which it holds the first `held`. A failure changes nothing.
  SampleCache make_room(int64_t held, int64_t tokens);
  void copy_from(const CacheMemory& other, int64_t tokens);

 private:
  size_t bytes_for(int64_t tokens) const;
  void copy_on_device(const DeviceMemory& to, const DeviceMemory& from, int64_t tokens) const;

  const CachePlan* plan_;
  int64_t capacity_, room_ = 0;  // in tokens
  Memory on_host_;
  DeviceMemory on_device_;
};

}  // namespace plait::detail
