// A stream's pinned memory. Only a copy from or to such memory lets the host go on meanwhile.
#pragma once

#include <deque>

#include "backends/gpu/cuda/api.hpp"

namespace plait::gpu::cuda {

class Staging {
 public:
  Staging(ContextHandle context, StreamHandle stream) : context_(context), stream_(stream) {}

  /// Room for a copy that is about to be queued, which goes on to `destination` if there is one. If earlier
  /// copies have taken the room, it waits for the stream. The context is current.
  std::byte* take(size_t bytes, std::byte* destination);
  /// How many copies there have ever been.
  uint64_t copies() const { return copies_; }
  /// Once the stream has done that many.
  void deliver(uint64_t copies);
  /// Once the stream is idle, and what it read is not wanted.
  void drop();

 private:
  struct Delivery {
    uint64_t copy;
    std::byte* to;
    const std::byte* from;
    size_t bytes;
  };

  ContextHandle context_;
  StreamHandle stream_;
  Owned<PinnedBytes*> memory_;
  size_t size_ = 0, used_ = 0;
  uint64_t copies_ = 0;
  std::deque<Delivery> deliveries_;
};

}  // namespace plait::gpu::cuda
