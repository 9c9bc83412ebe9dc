// A device whose driver has started. It is never destroyed, so its memory may outlive `main`.
#pragma once

#include <atomic>
#include <memory>
#include <plait/process.hpp>
#include <string>
#include <vector>

#include "base/function_ref.hpp"
#include "base/leaf_mutex.hpp"
#include "device/driver.hpp"

namespace plait {

/// Owns a block of a device's memory.
class DeviceMemory {
 public:
  DeviceMemory() = default;
  DeviceMemory(DeviceMemory&& other) noexcept { swap(other); }
  DeviceMemory& operator=(DeviceMemory other) noexcept {
    swap(other);
    return *this;
  }
  ~DeviceMemory();

  void* handle() const { return block_ ? block_->handle : nullptr; }
  size_t size() const { return size_; }

 private:
  friend class StartedDevice;
  void swap(DeviceMemory& other) noexcept;

  StartedDevice* device_ = nullptr;
  std::unique_ptr<DeviceBlock> block_;
  size_t size_ = 0;
};

class StartedDevice {
 public:
  /// A stream of one's own. Whatever is queued on it is waited for before it goes back to the device.
  class StreamLoan {
   public:
    explicit StreamLoan(StartedDevice& device);
    ~StreamLoan();
    StreamLoan(const StreamLoan&) = delete;
    StreamLoan& operator=(const StreamLoan&) = delete;

    /// For queueing work.
    Stream& use();
    /// Waits for that work, and throws its first failure.
    void finish();
    /// If there is unfinished work, ends the stream: see Stream::abandon.
    bool abandon() noexcept;

   private:
    StartedDevice& device_;
    unsigned generation_;
    std::unique_ptr<Stream> stream_;
    bool busy_ = false;
  };

  /// `name` is as in "opencl:1", and `lane` as in "opencl1".
  StartedDevice(std::string name, const std::string& lane, bool fork_safe, std::unique_ptr<Driver> driver);

  const std::string& name() const { return name_; }
  const std::string& launch_lane() const { return launch_lane_; }
  const std::string& copy_lane() const { return copy_lane_; }
  const DeviceAttributes& attributes() const { return attributes_; }
  MemoryUse memory_use() const { return {live_bytes_, peak_bytes_}; }

  /// False in a forked child, unless the device is fork-safe. Nothing may call its driver then, not even a
  /// destructor.
  bool is_usable() const;
  /// Throws a DeviceError that says what to do, if it is not.
  void require_usable() const;

  /// With the device's tail padding after `bytes`.
  DeviceMemory allocate(size_t bytes);
  /// Allocates, copies and waits: for weights.
  DeviceMemory upload(const void* data, size_t bytes);
  /// Waits for the copies that `queue` puts on a stream, which first follows `after`.
  void transfer(FunctionRef<void(Stream&)> queue, std::optional<void*> after = {});
  void synchronize();
  std::shared_ptr<Backend> make_backend(kernels::Precision precision = kernels::Precision::highest);

 private:
  friend class DeviceMemory;

  const std::string name_, launch_lane_, copy_lane_;
  const bool fork_safe_;
  const unsigned generation_;
  const std::unique_ptr<Driver> driver_;
  const DeviceAttributes attributes_;
  std::atomic<size_t> live_bytes_ = 0, peak_bytes_ = 0;

  LeafMutex mutex_;  // guards what follows
  std::vector<std::unique_ptr<Stream>> idle_streams_;
  unsigned streams_generation_;
};

/// The error for a device that was in use before this process forked.
[[noreturn]] void fail_after_fork(std::string_view device);

}  // namespace plait
