#include "device/guard.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <mutex>

#include "base/checked.hpp"
#include "base/rounding.hpp"

namespace plait {
namespace {

/// Several of the widest vectors, so that a usual overrun ends in an error and not in a fault.
constexpr int64_t least_canary_bytes = 1024;

/// It varies along the canary, so that no one value that a kernel writes can match it all.
unsigned char canary_byte(size_t position) { return 0xA5 ^ (position * 29); }

void fill(std::vector<unsigned char>& canary) {
  for (size_t i = 0; i < canary.size(); ++i) canary[i] = canary_byte(i);
}

}  // namespace

/// Memory between two pages that fault. The live ones are listed, so that a fault can name its owner.
class GuardedBuffer::Pages {
 public:
  static size_t page() { return sysconf(_SC_PAGESIZE); }

  Pages(size_t bytes, std::string message) : size_(bytes + 2 * page()), message_(std::move(message)) {
    void* block = mmap(nullptr, size_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require<LimitError>(block != MAP_FAILED, "cannot map {} bytes for PLAIT_GUARD", bytes);
    mapped_ = static_cast<std::byte*>(block);
    if (mprotect(data(), bytes, PROT_READ | PROT_WRITE) != 0) {
      munmap(mapped_, size_);
      fail<LimitError>("cannot map {} bytes for PLAIT_GUARD", bytes);
    }
    const std::lock_guard lock(mutex);
    if (newest == nullptr) install_handler();
    older_ = newest;
    if (older_ != nullptr) older_->newer_ = this;
    newest = this;
  }

  ~Pages() {
    {
      const std::lock_guard lock(mutex);
      (newer_ != nullptr ? newer_->older_ : newest) = older_;
      if (older_ != nullptr) older_->newer_ = newer_;
      if (newest == nullptr) sigaction(SIGSEGV, &hosts_action, nullptr);
    }
    munmap(mapped_, size_);
  }

  std::byte* data() const { return mapped_ + page(); }

 private:
  static void install_handler() {
    struct sigaction action {};
    action.sa_sigaction = on_fault;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    sigaction(SIGSEGV, &action, &hosts_action);
  }

  /// On return the fault recurs, and meets the host's own handler. A signal handler may take no lock; the
  /// process is ending anyway.
  static void on_fault(int /*signal*/, siginfo_t* info, void* /*context*/) {
    for (const Pages* pages = newest; pages != nullptr; pages = pages->older_) {
      if (info->si_addr < pages->mapped_ || info->si_addr >= pages->mapped_ + pages->size_) continue;
      std::ignore = write(STDERR_FILENO, pages->message_.data(), pages->message_.size());
    }
    sigaction(SIGSEGV, &hosts_action, nullptr);
  }

  static inline LeafMutex mutex;  // guards the list and the handler
  static inline Pages* newest = nullptr;
  static inline struct sigaction hosts_action {};

  std::byte* mapped_ = nullptr;
  size_t size_;
  std::string message_;
  Pages *older_ = nullptr, *newer_ = nullptr;
};

Guard wanted_guard() {
  const char* setting = std::getenv("PLAIT_GUARD");
  const std::string_view value = setting != nullptr ? setting : "";
  if (value.empty() || value == "0") return Guard::none;
  require<InputError>(value == "1" || value == "exact", "PLAIT_GUARD is '{}': expected 0, 1 or exact", value);
  return value == "1" ? Guard::canaries : Guard::exact;
}

GuardedBuffer::GuardedBuffer(StartedDevice& device, size_t bytes, std::string owner)
    : device_(device), owner_(std::move(owner)), bytes_(bytes) {
  const DeviceAttributes& attributes = device.attributes();
  start_ = round_up(least_canary_bytes, attributes.alignment);
  size_t total = checked_add(bytes, start_ + least_canary_bytes);
  if (attributes.host_addressable && attributes.alignment <= Pages::page()) {
    total = round_up(total, Pages::page());
    pages_ = std::make_unique<Pages>(
        total, fmt::format("plait: on device '{}', {} touched a guard page around its buffer of {} bytes\n",
                           device.name(), owner_, bytes));
    handle_ = pages_->data();
  } else {
    memory_ = device.allocate(total);
    handle_ = memory_.handle();
  }
  before_.resize(start_);
  after_.resize(total - start_ - bytes);
}

GuardedBuffer::~GuardedBuffer() = default;

void GuardedBuffer::arm(Stream& stream) {
  fill(before_);
  fill(after_);
  stream.upload({handle_, 0}, before_.data(), CopyRows::one(before_.size()));
  stream.upload({handle_, start_ + bytes_}, after_.data(), CopyRows::one(after_.size()));
}

void GuardedBuffer::read_back(Stream& stream) {
  stream.download(before_.data(), {handle_, 0}, CopyRows::one(before_.size()));
  stream.download(after_.data(), {handle_, start_ + bytes_}, CopyRows::one(after_.size()));
}

void GuardedBuffer::verify() const {
  const auto report = [&](size_t reach, std::string_view side) {
    fail<DeviceError>("on device '{}', {} wrote {} bytes {} its buffer of {} bytes", device_.name(), owner_,
                      reach, side, bytes_);
  };
  for (size_t i = after_.size(); i-- > 0;) {
    if (after_[i] != canary_byte(i)) report(i + 1, "past the end of");
  }
  for (size_t i = 0; i < before_.size(); ++i) {
    if (before_[i] != canary_byte(i)) report(before_.size() - i, "before the start of");
  }
}

}  // namespace plait
