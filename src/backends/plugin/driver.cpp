#include "backends/plugin/driver.hpp"

#include <cstdlib>
#include <cstring>

#include "backends/plugin/backend.hpp"
#include "base/memory.hpp"

namespace plait::plugin {
namespace {

/// Bounds the listing, should `describe` never return NULL.
constexpr size_t max_devices = 1024;

struct HostBlock final : DeviceBlock {
  HostBlock(size_t bytes, size_t alignment) {
    require<LimitError>(posix_memalign(&handle, alignment, bytes) == 0, "cannot allocate {} bytes", bytes);
  }
  ~HostBlock() override { std::free(handle); }
};

struct OwnBlock final : DeviceBlock {
  OwnBlock(Context owner, size_t bytes) : context(owner) {
    context.gate.call(fmt::format("allocate {} bytes", bytes),
                      [&] { return context.gate.table.allocate(context.device, bytes, &handle); });
  }
  ~OwnBlock() override {
    context.gate.dispose([&] { context.gate.table.release(context.device, handle); });
  }

  Context context;
};

class PastEvent final : public Event {
 public:
  Clock::time_point wait() override { return time_; }

 private:
  Clock::time_point time_ = Clock::now();
};

class OwnEvent final : public Event {
 public:
  OwnEvent(const Gate& gate, void* stream) : gate_(gate) {
    gate_.call("record an event", [&] { return gate_.table.record_event(stream, &handle_); });
  }
  ~OwnEvent() override {
    gate_.dispose([&] { gate_.table.destroy_event(handle_); });
  }

  Clock::time_point wait() override {
    int64_t nanoseconds = 0;
    gate_.call("wait for an event", [&] { return gate_.table.wait_event(handle_, &nanoseconds); });
    return Clock::time_point(std::chrono::nanoseconds(nanoseconds));
  }

 private:
  const Gate& gate_;
  void* handle_ = nullptr;
};

char* address_of(DevicePointer pointer) { return static_cast<char*>(pointer.handle) + pointer.offset; }

void copy_rows(char* to, size_t to_pitch, const char* from, size_t from_pitch, CopyRows rows) {
  for (size_t row = 0; row < rows.count; ++row)
    std::memcpy(to + row * to_pitch, from + row * from_pitch, rows.bytes);
}

class PluginStream final : public Stream {
 public:
  explicit PluginStream(Context context)
      : gate_(context.gate), table_(context.gate.table), handle_(context.device) {
    if (table_.create_stream == nullptr) return;
    gate_.call("create a stream", [&] { return table_.create_stream(context.device, &handle_); });
  }
  ~PluginStream() override {
    if (table_.destroy_stream != nullptr) gate_.dispose([&] { table_.destroy_stream(handle_); });
  }

  void* handle() const { return handle_; }

  void upload(DevicePointer to, const void* from, CopyRows rows) override {
    if (table_.upload == nullptr)
      return copy_rows(address_of(to), rows.pitch, static_cast<const char*>(from), rows.bytes, rows);
    gate_.call("upload", [&] {
      return table_.upload(handle_, {to.handle, to.offset}, from, rows.count, rows.bytes, rows.pitch);
    });
  }

  void download(void* to, DevicePointer from, CopyRows rows) override {
    if (table_.download == nullptr)
      return copy_rows(static_cast<char*>(to), rows.bytes, address_of(from), rows.pitch, rows);
    gate_.call("download", [&] {
      return table_.download(handle_, to, {from.handle, from.offset}, rows.count, rows.bytes, rows.pitch);
    });
  }

  std::unique_ptr<Event> record() override {
    if (table_.record_event != nullptr) return std::make_unique<OwnEvent>(gate_, handle_);
    finish();
    return std::make_unique<PastEvent>();
  }

  void finish() override {
    if (table_.finish != nullptr) gate_.call("finish its work", [&] { return table_.finish(handle_); });
  }

 private:
  const Gate& gate_;
  const plait_plugin_device& table_;
  void* handle_;
};

class PluginDriver final : public Driver {
 public:
  explicit PluginDriver(Context context) : context_(context) {}

  DeviceAttributes attributes() const override {
    const plait_plugin_device& table = context_.gate.table;
    return {.alignment = std::max(table.alignment, memory_alignment),
            .tail_padding = table.tail_padding,
            .host_addressable = table.allocate == nullptr};
  }

  std::unique_ptr<DeviceBlock> allocate(size_t bytes) override {
    if (attributes().host_addressable) return std::make_unique<HostBlock>(bytes, attributes().alignment);
    return std::make_unique<OwnBlock>(context_, bytes);
  }

  std::unique_ptr<Stream> make_stream() override { return std::make_unique<PluginStream>(context_); }

  std::shared_ptr<Backend> make_backend(StartedDevice& device, kernels::Precision /*precision*/) override {
    return plugin::make_backend(context_, device);
  }

 private:
  Context context_;
};

std::vector<std::string> describe(const Gate& gate) {
  std::vector<std::string> lines;
  gate.call("describe itself", [&] {
    while (lines.size() < max_devices) {
      const char* const line = gate.table.describe(lines.size());
      if (line == nullptr) break;
      lines.emplace_back(line);
    }
    return PLAIT_OK;
  });
  return lines;
}

std::unique_ptr<Driver> start(const Gate& gate, size_t index) {
  const size_t count = describe(gate).size();
  require<DeviceError>(index < count, "there is no device '{}:{}'; its plug-in has {}", gate.table.name,
                       index, count);
  void* device = nullptr;
  if (gate.table.start != nullptr) gate.call("start", [&] { return gate.table.start(index, &device); });
  return std::make_unique<PluginDriver>(Context{gate, device});
}

}  // namespace

DeviceKind make_kind(const plait_plugin_device& table) {
  // The registry keeps it for ever, through these two functions.
  const auto gate = std::make_shared<const Gate>(table);
  return {.name = table.name,
          .type_id = table.type_id,
          .fork_safe = (table.flags & PLAIT_PLUGIN_FORK_SAFE) != 0,
          .describe = [gate] { return describe(*gate); },
          .start = [gate](size_t index) { return start(*gate, index); }};
}

void* handle_of(Stream& stream) { return static_cast<PluginStream&>(stream).handle(); }

}  // namespace plait::plugin
