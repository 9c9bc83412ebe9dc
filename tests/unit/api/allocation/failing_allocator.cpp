#include "unit/api/allocation/failing_allocator.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstddef>
#include <cstdlib>
#include <new>

// The linker's --wrap sends plait's calls here. Unlike a replaced malloc, that works under the sanitizers.
extern "C" int __real_posix_memalign(void** block, size_t alignment, size_t size);
extern "C" void* __real_mmap(void* address, size_t size, int protection, int flags, int file, off_t offset);

namespace plait::test {
namespace {

constexpr int64_t never = INT64_MAX;

constinit std::atomic<int64_t> countdown = never, blocks = 0;
constinit std::atomic<bool> lasts = false;

bool must_fail() {
  const int64_t left = countdown--;
  return left == 0 || (left < 0 && lasts);
}

void* try_allocate(size_t size, std::align_val_t alignment = std::align_val_t{alignof(std::max_align_t)}) {
  void* block = nullptr;
  const size_t multiple = std::max(static_cast<size_t>(alignment), sizeof block);
  if (must_fail() || __real_posix_memalign(&block, multiple, std::max<size_t>(size, 1)) != 0) return nullptr;
  ++blocks;
  return block;
}

void* or_throw(void* block) { return block != nullptr ? block : throw std::bad_alloc(); }

void release(void* block) {
  if (block != nullptr) --blocks;
  std::free(block);
}

}  // namespace

bool fail_after(int64_t allowed, Shortage shortage, FunctionRef<void()> body) {
  const struct Restore {
    ~Restore() { countdown = never; }
  } restore;
  lasts = shortage == Shortage::lasting;
  countdown = allowed;
  body();
  return countdown < 0;
}

int64_t live_blocks() { return blocks; }

}  // namespace plait::test

using plait::test::must_fail;
using plait::test::or_throw;
using plait::test::release;
using plait::test::try_allocate;

extern "C" int __wrap_posix_memalign(void** block, size_t alignment, size_t size) {
  return must_fail() ? ENOMEM : __real_posix_memalign(block, alignment, size);
}

extern "C" void* __wrap_mmap(void* address, size_t size, int protection, int flags, int file, off_t offset) {
  if (!must_fail()) return __real_mmap(address, size, protection, flags, file, offset);
  errno = ENOMEM;
  return MAP_FAILED;
}

// A sanitizer has its own of each form, so none may be left to forward to another.
void* operator new(size_t size) { return or_throw(try_allocate(size)); }
void* operator new[](size_t size) { return or_throw(try_allocate(size)); }
void* operator new(size_t size, std::align_val_t to) { return or_throw(try_allocate(size, to)); }
void* operator new[](size_t size, std::align_val_t to) { return or_throw(try_allocate(size, to)); }
void* operator new(size_t size, const std::nothrow_t&) noexcept { return try_allocate(size); }
void* operator new[](size_t size, const std::nothrow_t&) noexcept { return try_allocate(size); }
void operator delete(void* block) noexcept { release(block); }
void operator delete[](void* block) noexcept { release(block); }
void operator delete(void* block, size_t) noexcept { release(block); }
void operator delete[](void* block, size_t) noexcept { release(block); }
void operator delete(void* block, std::align_val_t) noexcept { release(block); }
void operator delete[](void* block, std::align_val_t) noexcept { release(block); }
void operator delete(void* block, size_t, std::align_val_t) noexcept { release(block); }
void operator delete[](void* block, size_t, std::align_val_t) noexcept { release(block); }
void operator delete(void* block, const std::nothrow_t&) noexcept { release(block); }
void operator delete[](void* block, const std::nothrow_t&) noexcept { release(block); }
