#include "base/memory.hpp"

#include <sys/mman.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "base/error.hpp"
#include "base/recycling.hpp"
#include "base/thread_registry.hpp"

namespace plait {
namespace {

/// As `mapped_`, marks a block that goes back to be recycled.
constexpr size_t recyclable = SIZE_MAX;
constexpr size_t huge_page = size_t{2} << 20;

size_t machine_bytes() {
  static constinit std::atomic<size_t> known = 0;
  struct sysinfo machine {};
  if (known == 0)
    known = sysinfo(&machine) == 0 ? (machine.totalram + machine.totalswap) * machine.mem_unit : SIZE_MAX;
  return known;
}

/// Linux may promise memory that it lacks, and kills the process that goes on to use it.
void require_room_in_machine(size_t bytes) {
  constexpr size_t least_checked = size_t{1} << 20;
  if (bytes < least_checked) return;
  const size_t total = machine_bytes(), held = host_memory().live;
  require<LimitError>(bytes <= total && held <= total - bytes,
                      "cannot allocate {} bytes beside the {} in use: out of memory, as the machine has {}",
                      bytes, held, total);
}

}  // namespace

Memory::Memory(size_t bytes) : size_(bytes) {
  require_room_in_machine(bytes);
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
  require_room_in_machine(bytes);
  Memory memory = map(bytes, 0, true);
  memory.size_ = bytes;
  count_memory(static_cast<int64_t>(bytes));
  return memory;
}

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
  } else if (mapped_ > 0) {
    munmap(data_, mapped_);
  } else {
    std::free(data_);
  }
  count_memory(-static_cast<int64_t>(size_));
}

}  // namespace plait
