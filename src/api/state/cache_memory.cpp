#include "api/state/cache_memory.hpp"

#include <bit>
#include <cstring>

#include "base/checked.hpp"

namespace plait::detail {

CacheMemory::CacheMemory(const CachePlan& plan, int64_t capacity) : plan_(&plan), capacity_(capacity) {
  if (plan.device != nullptr) return;
  // A small model would not fill a huge page.
  on_host_ = Memory::reserved(bytes_for(capacity), bytes_for(1) >= size_t{1} << 20);
}

size_t CacheMemory::bytes_for(int64_t tokens) const {
  return checked_multiply(ceil_div(tokens, kernels::CacheLayout::block) * int64_t{sizeof(float)},
                          plan_->block_floats);
}

void CacheMemory::copy_on_device(const DeviceMemory& to, const DeviceMemory& from, int64_t tokens) const {
  if (tokens == 0) return;
  plan_->device->transfer(
      [&](Stream& stream) { stream.copy({to.handle()}, {from.handle()}, CopyRows::one(bytes_for(tokens))); });
}

SampleCache CacheMemory::make_room(int64_t held, int64_t tokens) {
  if (plan_->device == nullptr) return {on_host_.data(), capacity_};
  if (tokens > room_) {
    const auto doubled = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(tokens)));
    const int64_t room = std::min(std::max(doubled, kernels::CacheLayout::block), capacity_);
    DeviceMemory larger = plan_->device->allocate(bytes_for(room));
    copy_on_device(larger, on_device_, held);
    on_device_ = std::move(larger);
    room_ = room;
  }
  return {on_device_.handle(), room_};
}

void CacheMemory::copy_from(const CacheMemory& other, int64_t tokens) {
  make_room(0, tokens);
  if (plan_->device != nullptr) return copy_on_device(on_device_, other.on_device_, tokens);
  std::memcpy(on_host_.data(), other.on_host_.data(), bytes_for(tokens));
}

}  // namespace plait::detail
