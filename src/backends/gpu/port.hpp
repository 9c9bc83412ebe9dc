// What the GPU backend needs of an API, OpenCL or CUDA: to compile, launch and copy. A failure is a
// DeviceError.
#pragma once

#include <chrono>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "backends/gpu/variant.hpp"
#include "device/driver.hpp"

namespace plait::gpu {

/// One kernel's program.
struct Build {
  const char* kernel;
  std::string text;
  std::string options;  ///< from Port::options
};

/// A compiled kernel.
class Code {
 public:
  virtual ~Code() = default;

  /// The most work-items in a group, which depends on the registers and the local memory that it needs.
  virtual size_t group_limit() const = 0;
  /// For Port::load. Empty if the driver will not give it.
  virtual std::string binary() const = 0;
};

/// The moment at which a channel has done what was queued before it.
class Mark {
 public:
  virtual ~Mark() = default;

  /// Afterwards, what was read before it is on the host.
  virtual void wait() = 0;
  /// A failure is reported here or by the next wait.
  virtual bool is_pending() = 0;
  /// By the device's timer, from an earlier mark of the same channel. It waits for both.
  virtual std::chrono::nanoseconds since(Mark& origin) = 0;
};

/// `lines` lines of `across` work-groups.
struct Grid {
  size_t group_size, across, lines;
};

/// Does its work in order, perhaps after the call has returned. It serves one thread at a time.
class Channel {
 public:
  virtual ~Channel() = default;

  /// The host's memory stays valid until a later mark has been waited for, or `finish`.
  virtual void write(DevicePointer to, const std::byte* from, CopyRows rows) = 0;
  virtual void read(std::byte* to, DevicePointer from, CopyRows rows) = 0;
  /// These two are as in Stream.
  virtual void copy(DevicePointer to, DevicePointer from, CopyRows rows) = 0;
  virtual void follow(void* /*foreign*/) {}
  /// Each argument is given as its bytes, and a buffer as those of its handle.
  virtual void launch(const Code& code, Grid grid, std::span<const std::string_view> arguments) = 0;
  virtual std::unique_ptr<Mark> mark() = 0;
  /// Has the device start on what is queued.
  virtual void flush() = 0;
  /// Waits until nothing touches the host's memory. Work that has not started may be dropped.
  virtual void finish() = 0;
};

struct Traits {
  std::string_view api;     ///< the kind of device, which also names its dialect and its cache
  std::string description;  ///< as `plait devices` shows it
  std::string identity;     ///< the device, the driver and the compiler, with their versions
  int64_t compute_units = 1;
  size_t widest_grid = 0;                ///< in work-items, along a line
  bool needs_widest_grid_first = false;  ///< see launch_widest_grid
  /// Attention is one kernel. PoCL 3.1 cannot compile its nested barriers, so it is untested on OpenCL.
  bool fuses_attention = false;
  bool has_addresses = false;  ///< as in DeviceAttributes
};

/// A started device. Safe from any thread.
class Port {
 public:
  virtual ~Port() = default;

  virtual const Traits& traits() const = 0;
  virtual const Variant& variant_for(kernels::Precision precision) const = 0;
  virtual std::unique_ptr<DeviceBlock> allocate(size_t bytes) = 0;
  virtual std::unique_ptr<Channel> make_channel() = 0;
  /// As in Driver.
  virtual void synchronize() {}

  /// The compiler's own options, between spaces. `flushes` lets it flush denormal numbers to zero.
  virtual std::string options(bool flushes) const = 0;
  /// The error has the compiler's log.
  virtual std::unique_ptr<Code> compile(const Build& build) = 0;
  /// Null if the driver no longer takes the binary.
  virtual std::unique_ptr<Code> load(const Build& build, const std::string& binary) = 0;
};

std::unique_ptr<Driver> make_driver(std::unique_ptr<Port> port);

}  // namespace plait::gpu
