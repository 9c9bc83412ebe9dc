#include "base/memory.hpp"

#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "base/error.hpp"
#include "base/memory_room.hpp"
#include "base/recycling.hpp"
#include "base/thread_registry.hpp"

namespace plait {
namespace {

/// As `mapped_`, marks a block that goes back to be recycled.
constexpr size_t recyclable = SIZE_MAX;
/// As `mapped_`, marks a block that starts inside one of malloc's. The byte before it says how far inside.
constexpr size_t padded = SIZE_MAX - 1;
constexpr size_t huge_page = size_t{2} << 20;

/// Each thread's cache of small blocks serves malloc, but not posix_memalign. AddressSanitizer would miss an
/// overrun into the padding.
#ifdef __SANITIZE_ADDRESS__
constexpr size_t padded_below = 0;
#else
constexpr size_t padded_below = 1024 - memory_alignment;
#endif

std::byte* allocate_padded(size_t bytes) {
  auto* const block = static_cast<std::byte*>(std::malloc(bytes + memory_alignment + 1));
  require<LimitError>(block != nullptr, "cannot allocate {} bytes: out of memory", bytes);
  const size_t padding = memory_alignment - reinterpret_cast<uintptr_t>(block) % memory_alignment;
  block[padding - 1] = static_cast<std::byte>(padding);
  return block + padding;
}

/// Addresses cost nothing unless they are limited.
bool addresses_are_free() {
  rlimit space{}, data{};
  return getrlimit(RLIMIT_AS, &space) == 0 && getrlimit(RLIMIT_DATA, &data) == 0 &&
         space.rlim_cur == RLIM_INFINITY && data.rlim_cur == RLIM_INFINITY;
}

}  // namespace

Memory::Memory(size_t bytes) : size_(bytes) {
  if (bytes < padded_below) {
    data_ = allocate_padded(bytes);
    mapped_ = padded;
    count_memory(static_cast<int64_t>(size_));
    return;
  }
  require_memory_room(bytes);
  void* block = take_recyclable(bytes);
  if (block != nullptr) mapped_ = recyclable;
  // Even an empty tensor gets an address, which memcpy and numpy expect.
  const int status =
      block != nullptr ? 0 : posix_memalign(&block, memory_alignment, std::max<size_t>(bytes, 1));
  require<LimitError>(status == 0, "cannot allocate {} bytes: out of memory", bytes);
  data_ = static_cast<std::byte*>(block);
  count_memory(static_cast<int64_t>(size_));
}

Memory Memory::lasting(size_t bytes) {
  if (bytes < huge_page / 2 || bytes > SIZE_MAX / 2) return Memory(bytes);
  require_memory_room(bytes);
  Memory memory = map(bytes, 0, true);
  memory.size_ = bytes;
  count_memory(static_cast<int64_t>(bytes));
  return memory;
}

Memory Memory::growing(size_t bytes) {
  if (bytes < huge_page / 2) return lasting(std::bit_ceil(bytes));
  if (bytes > SIZE_MAX / 2 || !addresses_are_free()) return lasting(bytes);
  Memory memory;
  try {
    memory = reserved(bytes + bytes / 2, true);
  } catch (const LimitError&) {  // as where the system does not overcommit
    return lasting(bytes);
  }
  memory.grow_to(bytes);
  return memory;
}

bool Memory::grow_to(size_t bytes) {
  if (bytes <= size_) return true;
  if (bytes > capacity()) return false;
  require_memory_room(bytes - size_);
  count_memory(static_cast<int64_t>(bytes - size_));
  size_ = bytes;
  return true;
}

size_t Memory::capacity() const { return mapped_ == 0 || mapped_ >= padded ? size_ : mapped_; }

Memory Memory::reserved(size_t bytes, bool huge_pages) { return map(bytes, MAP_NORESERVE, huge_pages); }

Memory Memory::map(size_t bytes, int flags, bool huge_pages) {
  // Map one huge page too many, then trim both ends to align what is left.
  const size_t size = (bytes + huge_page - 1) / huge_page * huge_page;
  void* block =
      mmap(nullptr, size + huge_page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
  require<LimitError>(block != MAP_FAILED, "cannot allocate {} bytes: out of memory", bytes);
  const size_t skipped = -reinterpret_cast<uintptr_t>(block) % huge_page;
  Memory memory;
  memory.data_ = static_cast<std::byte*>(block) + skipped;
  memory.mapped_ = size;
  if (skipped > 0) munmap(block, skipped);
  munmap(memory.data_ + size, huge_page - skipped);
  madvise(memory.data_, size,
          huge_pages ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);  // only advice: either kind works
  return memory;
}

Memory::~Memory() {
  if (data_ == nullptr) return;
  if (mapped_ == recyclable) {
    recycle(data_, size_);
  } else if (mapped_ == padded) {
    std::free(data_ - std::to_integer<size_t>(data_[-1]));
  } else if (mapped_ > 0) {
    munmap(data_, mapped_);
  } else {
    std::free(data_);
  }
  count_memory(-static_cast<int64_t>(size_));
}

}  // namespace plait
