#include "device/host.hpp"

#include <cstring>

#include "base/error.hpp"
#include "base/memory.hpp"

namespace plait {
namespace {

struct HostBlock final : DeviceBlock {
  explicit HostBlock(size_t bytes) : memory(Memory::lasting(bytes)) { handle = memory.data(); }
  Memory memory;
};

struct PastEvent final : Event {
  Clock::time_point wait() override { return time; }
  Clock::time_point time = Clock::now();
};

class HostStream final : public Stream {
 public:
  void upload(DevicePointer to, const void* from, CopyRows rows) override {
    for (size_t i = 0; i < rows.count; ++i) {
      std::memcpy(row(to, rows, i), static_cast<const std::byte*>(from) + i * rows.bytes, rows.bytes);
    }
  }
  void download(void* to, DevicePointer from, CopyRows rows) override {
    for (size_t i = 0; i < rows.count; ++i) {
      std::memcpy(static_cast<std::byte*>(to) + i * rows.bytes, row(from, rows, i), rows.bytes);
    }
  }
  std::unique_ptr<Event> record() override { return std::make_unique<PastEvent>(); }
  void finish() override {}

 private:
  static std::byte* row(DevicePointer start, CopyRows rows, size_t index) {
    return static_cast<std::byte*>(start.handle) + start.offset + index * rows.pitch;
  }
};

class HostDriver final : public Driver {
 public:
  DeviceAttributes attributes() const override {
    return {.alignment = memory_alignment, .host_addressable = true};
  }
  std::unique_ptr<DeviceBlock> allocate(size_t bytes) override { return std::make_unique<HostBlock>(bytes); }
  std::unique_ptr<Stream> make_stream() override { return std::make_unique<HostStream>(); }
  /// Null stands for the reference kernels. The tuned ones lie in a layer above.
  std::shared_ptr<Backend> make_backend(StartedDevice& /*device*/,
                                        kernels::Precision /*precision*/) override {
    return nullptr;
  }
};

}  // namespace

DeviceKind host_kind() {
  return {.name = std::string(host_name),
          .type_id = 1,
          .fork_safe = true,
          .describe = [] { return std::vector<std::string>(1); },
          .start =
              [](size_t index) {
                require<DeviceError>(index == 0, "there is no device 'cpu:{}'; all processors are 'cpu'",
                                     index);
                return std::make_unique<HostDriver>();
              }};
}

}  // namespace plait
