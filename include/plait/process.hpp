// What plait holds in this process: its threads and its memory.
#pragma once

#include <plait/export.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace plait {

struct ThreadInfo {
  /// Such as "compute-1" or "host-0" for a worker; the system's name for a thread of the host program.
  std::string name;
  /// The kernel's thread id, as `top -H` and gdb show it.
  int64_t id = 0;
};

/// plait's workers, and the live threads that have run a model or held its memory, oldest first.
PLAIT_API std::vector<ThreadInfo> threads();

/// Bytes of tensors, packed weights and arenas.
struct MemoryUse {
  size_t live = 0;
  size_t peak = 0;  ///< exact on one thread, and within 64 KiB for each further live thread
};

/// By name, for the CPU and each device that has been used.
PLAIT_API std::map<std::string, MemoryUse> memory();

}  // namespace plait
