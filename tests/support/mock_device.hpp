// A device that makes an offloading mistake visible. Its handles are no addresses, its streams do nothing
// until they are waited for, and its kernels, which are the reference ones, overwrite all the padding that
// they ask for.
#pragma once

#include <atomic>
#include <functional>
#include <string>

#include "backends/common/backend.hpp"
#include "device/registry.hpp"

namespace plait::testing {

struct Mock {
  using Chain = std::span<const Node* const>;
  using Hook = std::function<void(const Node&)>;

  /// Registers a new device. Like it, the result lasts for ever.
  static Mock& add(DeviceAttributes attributes = {.alignment = 256, .tail_padding = 24});
  DeviceKind kind(int32_t type_id);
  /// Claims the nodes whose operator is one of these.
  void takes(std::vector<std::string> operators);

  std::string name;
  DeviceAttributes attributes;
  std::function<Claim(Chain)> claim = [](Chain /*chain*/) { return Claim{.count = 1}; };
  Hook on_lower, on_launch, on_execute;
  std::function<void()> on_start;
  /// Outputs have rows padded to 16 bytes; or if not, the channels innermost.
  bool pads_rows = true;
  /// The node that writes so many bytes past the end of its output; if negative, one byte so far before its
  /// start.
  std::string clumsy_node;
  int64_t overrun = 0;
  std::string wrong_node;  ///< it computes a cosine

  std::atomic<int> starts = 0, streams = 0, uploads = 0, downloads = 0, waits = 0;
};

}  // namespace plait::testing
