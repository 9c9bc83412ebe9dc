#include "base/memory.hpp"

#include <algorithm>
#include <cstdlib>

#include "base/error.hpp"
#include "base/thread_registry.hpp"

namespace plait {

Memory::Memory(size_t bytes) : size_(bytes) {
  void* block = nullptr;
  // Even an empty tensor gets an address, which memcpy and numpy expect.
  const int status = posix_memalign(&block, memory_alignment, std::max<size_t>(bytes, 1));
  require<LimitError>(status == 0, "cannot allocate {} bytes: out of memory", bytes);
  data_ = static_cast<std::byte*>(block);
  count_memory(static_cast<int64_t>(size_));
}

Memory::~Memory() {
  if (data_ == nullptr) return;
  std::free(data_);
  count_memory(-static_cast<int64_t>(size_));
}

}  // namespace plait
