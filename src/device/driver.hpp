// What every device implements, the CPU included: attributes, memory, copies, streams and events. A failure
// is a DeviceError. Only StartedDevice calls a driver, and it adds pooling, accounting and the check after a
// fork.
#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <optional>

#include "kernels/piece_arguments.hpp"

namespace plait {

class Backend;
class StartedDevice;

struct DeviceAttributes {
  /// Of every buffer that a kernel is given. A power of two, to which the driver's blocks are aligned too.
  size_t alignment = 64;
  /// Bytes past the end of every buffer that kernels may touch.
  size_t tail_padding = 0;
  /// Handles are host addresses, and any host memory will do in their place.
  bool host_addressable = false;
  /// Different streams may be called at once, so a run queues its work from its own thread, and not from the
  /// device's lanes.
  bool is_concurrent = false;
  /// Tensors and a State's caches may stay there between runs. It is concurrent, pads nothing, and its
  /// streams have `copy` and `follow`.
  bool holds_tensors = false;
  /// Handles are addresses in one space, which the device shares with the program's other libraries.
  bool has_addresses = false;
};

/// Memory that a driver has allocated, and frees when this is destroyed.
struct DeviceBlock {
  virtual ~DeviceBlock() = default;
  void* handle = nullptr;
};

/// A byte of a device's memory. A handle need not be an address, so the offset stays apart.
struct DevicePointer {
  void* handle = nullptr;
  size_t offset = 0;
  bool is_passing = false;  ///< a tensor from outside the plan, which may lie elsewhere in the next run
};

/// Rows that lie end to end on the host, and `pitch` bytes apart on the device.
struct CopyRows {
  size_t count = 1;
  size_t bytes = 0;
  size_t pitch = 0;  ///< at least `bytes`

  static CopyRows one(size_t bytes) { return {1, bytes, bytes}; }
};

/// The moment at which a stream has done what was queued before it.
class Event {
 public:
  using Clock = std::chrono::steady_clock;
  virtual ~Event() = default;

  /// Blocks until then, and returns when that was: by the device's own timer, if it has one.
  virtual Clock::time_point wait() = 0;
};

/// Does its work in order, perhaps after the call that queued it has returned. It serves one run at a time,
/// which calls it from several threads in turn.
class Stream {
 public:
  virtual ~Stream() = default;

  /// The host's memory stays valid until `finish`.
  virtual void upload(DevicePointer to, const void* from, CopyRows rows) = 0;
  virtual void download(void* to, DevicePointer from, CopyRows rows) = 0;
  /// Within the device. The rows lie end to end in `to`.
  virtual void copy(DevicePointer to, DevicePointer from, CopyRows rows);
  /// What is queued later waits for what another library's stream has now, if the device has such streams.
  virtual void follow(void* /*foreign*/) {}
  virtual std::unique_ptr<Event> record() = 0;
  /// Waits for all that is queued, and throws the first failure among it. Even then, nothing queued touches
  /// memory afterwards. A stream that has thrown DeviceError is not used again. It may also throw from a
  /// `checkpoint`, and is then abandoned.
  virtual void finish() = 0;
  /// The last call, for a run that has failed or was stopped. It drops whatever work it still can, and waits
  /// until nothing touches the host's memory. True if it leaves a kernel running, whose blocks may then be
  /// freed but not used again.
  virtual bool abandon() {
    finish();
    return false;
  }
};

/// Safe from any thread. It is never destroyed.
class Driver {
 public:
  virtual ~Driver() = default;

  virtual DeviceAttributes attributes() const = 0;
  /// `bytes` is not 0.
  virtual std::unique_ptr<DeviceBlock> allocate(size_t bytes) = 0;
  virtual std::unique_ptr<Stream> make_stream() = 0;
  /// Waits for the work of the program's other libraries, if it shares the device with them.
  virtual void synchronize() {}
  /// For one load, on one thread. `device` is the one that this driver drives, and `precision` a floor.
  virtual std::shared_ptr<Backend> make_backend(StartedDevice& device, kernels::Precision precision) = 0;
};

}  // namespace plait
