#include "device/started_device.hpp"

#include <algorithm>
#include <mutex>
#include <utility>

#include "base/checked.hpp"
#include "base/checkpoint.hpp"
#include "base/fork.hpp"

namespace plait {

void fail_after_fork(std::string_view device) {
  fail<DeviceError>(
      "the device '{}' was in use when this process was forked, and its driver cannot work in a child; first "
      "use or list it after the fork, or start the process with spawn",
      device);
}

void Stream::copy(DevicePointer /*to*/, DevicePointer /*from*/, CopyRows /*rows*/) {
  fail<DeviceError>("the device cannot copy within its own memory");
}

void DeviceMemory::swap(DeviceMemory& other) noexcept {
  std::swap(device_, other.device_);
  std::swap(block_, other.block_);
  std::swap(size_, other.size_);
}

DeviceMemory::~DeviceMemory() {
  if (!block_) return;
  device_->live_bytes_ -= size_;
  if (!device_->is_usable()) std::ignore = block_.release();
}

StartedDevice::StartedDevice(std::string name, const std::string& lane, bool fork_safe,
                             std::unique_ptr<Driver> driver)
    : name_(std::move(name)),
      launch_lane_(lane + "-launch"),
      copy_lane_(lane + "-copy"),
      fork_safe_(fork_safe),
      generation_(fork_generation()),
      driver_(std::move(driver)),
      attributes_(driver_->attributes()),
      streams_generation_(generation_) {
  const size_t alignment = attributes_.alignment;
  require<DeviceError>(alignment != 0 && (alignment & (alignment - 1)) == 0,
                       "the device '{}' asks for an alignment of {} bytes, which is not a power of two",
                       name_, alignment);
}

bool StartedDevice::is_usable() const { return fork_safe_ || generation_ == fork_generation(); }

void StartedDevice::require_usable() const {
  if (!is_usable()) fail_after_fork(name_);
}

DeviceMemory StartedDevice::allocate(size_t bytes) {
  require_usable();
  DeviceMemory memory;
  memory.device_ = this;
  memory.block_ = driver_->allocate(std::max<int64_t>(checked_add(bytes, attributes_.tail_padding), 1));
  memory.size_ = bytes;
  const size_t live = live_bytes_ += bytes;
  for (size_t peak = peak_bytes_; live > peak && !peak_bytes_.compare_exchange_weak(peak, live);) {
  }
  return memory;
}

DeviceMemory StartedDevice::upload(const void* data, size_t bytes) {
  DeviceMemory memory = allocate(bytes);
  if (bytes > 0)
    transfer([&](Stream& stream) { stream.upload({memory.handle()}, data, CopyRows::one(bytes)); });
  return memory;
}

void StartedDevice::transfer(FunctionRef<void(Stream&)> queue, std::optional<void*> after) {
  StreamLoan stream(*this);
  if (after) stream.use().follow(*after);
  queue(stream.use());
  stream.finish();
}

void StartedDevice::synchronize() {
  require_usable();
  driver_->synchronize();
}

std::shared_ptr<Backend> StartedDevice::make_backend(kernels::Precision precision) {
  require_usable();
  return driver_->make_backend(*this, precision);
}

StartedDevice::StreamLoan::StreamLoan(StartedDevice& device)
    : device_(device), generation_(fork_generation()) {
  device.require_usable();
  {
    const std::lock_guard lock(device.mutex_);
    auto& idle = device.idle_streams_;
    if (std::exchange(device.streams_generation_, generation_) != generation_) {
      // Whatever threads served the parent's streams are gone.
      for (auto& stream : idle) std::ignore = stream.release();
      idle.clear();
    }
    if (!idle.empty()) {
      stream_ = std::move(idle.back());
      idle.pop_back();
    }
  }
  if (!stream_) stream_ = device.driver_->make_stream();
}

Stream& StartedDevice::StreamLoan::use() {
  busy_ = true;
  return *stream_;
}

void StartedDevice::StreamLoan::finish() {
  try {
    stream_->finish();
    busy_ = false;
  } catch (const Invalid&) {
    busy_ = false;
    throw;
  } catch (const DeviceError&) {
    stream_.reset();
    throw;
  }
}

bool StartedDevice::StreamLoan::abandon() noexcept {
  if (generation_ != fork_generation()) std::ignore = stream_.release();
  if (!stream_ || !busy_) return false;
  // A busy stream was left by an exception, perhaps its own, so it is not kept.
  const std::unique_ptr<Stream> stream = std::move(stream_);
  try {
    const ScopedCheck unstoppable(nullptr);
    return stream->abandon();
  } catch (const std::exception&) {
    return false;
  }
}

StartedDevice::StreamLoan::~StreamLoan() {
  abandon();
  if (!stream_) return;
  try {
    const std::lock_guard lock(device_.mutex_);
    device_.idle_streams_.push_back(std::move(stream_));
  } catch (const std::exception&) {
    stream_.reset();
  }
}

}  // namespace plait
