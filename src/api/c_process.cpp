// The C interface to the counts of memory, and to traces.
#include <plait/plait.h>

#include <plait/process.hpp>
#include <plait/trace.hpp>

#include "api/c_status.hpp"

using plait::detail::guarded;
using plait::detail::not_null;

struct plait_trace {
  plait::Trace trace;
};

plait_status plait_memory(const char* device, plait_memory_use* use) {
  return guarded([&] {
    const auto devices = plait::memory();
    const auto found = devices.find(not_null(device, "device"));
    plait::require<plait::DeviceError>(found != devices.end(), "there is no device '{}'", device);
    *not_null(use, "use") = {found->second.live, found->second.peak};
  });
}

plait_status plait_trace_open(const char* path, plait_trace** trace) {
  return guarded([&] {
    not_null(trace, "trace");
    *trace = new plait_trace{plait::Trace(not_null(path, "path"))};
  });
}

plait_status plait_trace_close(plait_trace* trace) {
  const std::unique_ptr<plait_trace> owned(trace);
  return guarded([&] {
    if (owned) owned->trace.close();
  });
}
