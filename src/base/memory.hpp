// Aligned host memory for tensors, packed weights and arenas.
#pragma once

#include <cstddef>
#include <utility>

namespace plait {

/// A cache line, and the widest vector.
inline constexpr size_t memory_alignment = 64;

/// Owns uninitialised bytes, aligned to `memory_alignment`.
class Memory {
 public:
  Memory() = default;
  /// Throws LimitError where the system has no such room.
  explicit Memory(size_t bytes);
  Memory(Memory&& other) noexcept { swap(other); }
  Memory& operator=(Memory other) noexcept {
    swap(other);
    return *this;
  }
  ~Memory();

  std::byte* data() const { return data_; }
  size_t size() const { return size_; }
  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(data_);
  }

 private:
  void swap(Memory& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
  }

  std::byte* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace plait
