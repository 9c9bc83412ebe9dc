// A device's programs. Each holds one kernel, so a model compiles only what it uses, and is built once for
// the process, from the cache on disk if it can be.
#pragma once

#include <map>
#include <mutex>
#include <string>

#include "backends/opencl/devices.hpp"
#include "backends/opencl/routine.hpp"

namespace plait::opencl {

struct Program {
  Owned<cl_program> handle;
  const char* kernel = nullptr;
  size_t group_size = 0;
  const Variant* variant = nullptr;  ///< that it was built for
  double element_work = 0;           ///< for each element of its operands, in the units of Launch::work
  bool fits = true;                  ///< the device can run this kernel in groups of that size
};

/// Safe from any thread.
class Programs {
 public:
  Programs(cl_context context, const DeviceInfo& device) : context_(context), device_(device) {}

  /// A kernel may be limited to smaller groups than its device, and is then built for a smaller variant.
  /// Throws DeviceError with the compiler's log; a later call tries again. The result lasts for ever.
  const Program& get(Source source, const Variant& variant);

 private:
  struct Entry {
    std::mutex building;  // guards `program`
    Program program;
  };

  const Program& get_exactly(Source source, const Variant& variant);
  size_t group_limit(const Program& program) const;
  Owned<cl_program> build(const std::string& text, const std::string& options, const char* kernel) const;
  Owned<cl_program> from_binary(const std::string& binary, const std::string& options,
                                const char* kernel) const;
  Owned<cl_program> from_source(const std::string& text, const std::string& options,
                                const char* kernel) const;

  cl_context context_;
  const DeviceInfo& device_;
  std::mutex mutex_;  // guards the map. A forked child never gets here.
  std::map<std::pair<Source, std::string>, Entry> entries_;
};

}  // namespace plait::opencl
