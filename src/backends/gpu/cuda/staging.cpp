#include "backends/gpu/cuda/staging.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/rounding.hpp"

namespace plait::gpu::cuda {

std::byte* Staging::take(size_t bytes, std::byte* destination) {
  // The system cannot page pinned memory out, so it grows only to two of a queue's largest copies.
  constexpr size_t least = size_t{1} << 20, most = size_t{32} << 20, alignment = 256;
  if (used_ + bytes > size_) {
    const size_t wanted = std::max(bytes, std::clamp(std::bit_ceil(used_ + bytes), least, most));
    PLAIT_CU(cuStreamSynchronize, stream_);
    deliver(copies_);
    if (wanted > size_) {
      void* memory = nullptr;
      PLAIT_CU(cuMemHostAlloc, &memory, wanted, 0);
      memory_ = Owned<PinnedBytes*>(static_cast<PinnedBytes*>(memory), {context_});
      size_ = wanted;
    }
  }
  std::byte* room = reinterpret_cast<std::byte*>(memory_.get()) + used_;
  used_ += round_up(bytes, alignment);
  if (destination != nullptr) deliveries_.push_back({copies_, destination, room, bytes});
  ++copies_;
  return room;
}

void Staging::deliver(uint64_t copies) {
  for (; !deliveries_.empty() && deliveries_.front().copy < copies; deliveries_.pop_front())
    std::memcpy(deliveries_.front().to, deliveries_.front().from, deliveries_.front().bytes);
  if (copies == copies_) used_ = 0;
}

void Staging::drop() {
  deliveries_.clear();
  used_ = 0;
}

}  // namespace plait::gpu::cuda
