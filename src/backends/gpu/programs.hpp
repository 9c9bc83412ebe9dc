// A device's programs. Each holds one kernel, so a model compiles only what it uses, and is built once for
// the process, from the cache on disk if it can be.
#pragma once

#include <map>
#include <mutex>
#include <string>

#include "backends/gpu/port.hpp"
#include "backends/gpu/routine.hpp"

namespace plait::gpu {

struct Program {
  std::unique_ptr<Code> code;
  Source source;
  WeightFormat format;
  const char* kernel = nullptr;
  size_t group_size = 0;
  const Variant* variant = nullptr;  ///< that it was built for
  double element_work = 0;           ///< for each element of its operands, in the units of Launch::work
  bool fits = true;                  ///< the device can run this kernel in groups of that size
};

/// Safe from any thread.
class Programs {
 public:
  explicit Programs(Port& port) : port_(port) {}

  /// A kernel may be limited to smaller groups than its device, and is then built for a smaller variant.
  /// Throws DeviceError if it does not compile, or fails its trial; a later call tries again. The result
  /// lasts for ever.
  const Program& get(Source source, const Variant& variant, WeightFormat format);

 private:
  struct Entry {
    std::mutex building;  // guards `program`
    Program program;
  };

  const Program& get_exactly(Source source, const Variant& variant, WeightFormat format);

  Port& port_;
  std::mutex mutex_;  // guards the map. A forked child never gets here.
  std::map<std::pair<Source, std::string>, Entry> entries_;
};

}  // namespace plait::gpu
