// Kinds of memory, and allocators. A caller may describe any device's memory, but only the host's can be
// used.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "abi.hpp"

namespace plait::ort {

struct MemoryInfo {
  bool operator==(const MemoryInfo&) const = default;

  std::string name = "Cpu";
  AllocatorKind allocator = AllocatorKind::device;
  int id = 0;
  MemoryKind kind = MemoryKind::standard;
  DeviceKind device = DeviceKind::cpu;
  DeviceMemoryKind device_memory{};
  uint32_t vendor = 0;
};

const MemoryInfo& host_memory();
void require_host(const MemoryInfo& memory);

struct FreeWith {
  void operator()(void* memory) const { allocator->free(allocator, memory); }
  Allocator* allocator;
};

/// Frees its memory unless that is released to the caller.
template <class T>
using Allocated = std::unique_ptr<T, FreeWith>;

/// Null for 0 bytes. Throws std::bad_alloc.
void* allocate_bytes(Allocator& allocator, size_t bytes);

template <class T>
Allocated<T> allocate(Allocator& allocator, size_t count) {
  return {static_cast<T*>(allocate_bytes(allocator, count * sizeof(T))), {&allocator}};
}

/// Ends in a NUL.
Allocated<char> copy_text(Allocator& allocator, std::string_view text);

}  // namespace plait::ort
