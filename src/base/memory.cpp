#include "base/memory.hpp"

#include <algorithm>
#include <cstdlib>

#include "base/error.hpp"

namespace plait {

Memory::Memory(size_t bytes) : size_(bytes) {
  void* block = nullptr;
  // Even an empty tensor gets an address, which memcpy and numpy expect.
  const int status = posix_memalign(&block, memory_alignment, std::max<size_t>(bytes, 1));
  require<LimitError>(status == 0, "cannot allocate {} bytes: out of memory", bytes);
  data_ = static_cast<std::byte*>(block);
}

Memory::~Memory() { std::free(data_); }

}  // namespace plait
