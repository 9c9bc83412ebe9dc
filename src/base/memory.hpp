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
  /// For weights and arenas: a large block is mapped by itself, on huge pages where the system allows, and
  /// goes back to the system when it is freed.
  static Memory lasting(size_t bytes);
  /// The same, with room to grow behind it, if that costs only addresses.
  static Memory growing(size_t bytes);
  /// Addresses for memory that may never be needed in full. Pages come as they are touched, and it counts as
  /// none.
  static Memory reserved(size_t bytes, bool huge_pages);
  Memory(Memory&& other) noexcept { swap(other); }
  Memory& operator=(Memory other) noexcept {
    swap(other);
    return *this;
  }
  ~Memory();

  std::byte* data() const { return data_; }
  size_t size() const { return size_; }
  size_t capacity() const;
  /// False beyond its capacity. Throws as the constructor does.
  bool grow_to(size_t bytes);
  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(data_);
  }

 private:
  static Memory map(size_t bytes, int flags, bool huge_pages);
  void swap(Memory& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    std::swap(mapped_, other.mapped_);
  }

  std::byte* data_ = nullptr;
  size_t size_ = 0;
  size_t mapped_ = 0;  // 0 if it came from the heap
};

}  // namespace plait
