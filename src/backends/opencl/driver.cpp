// An OpenCL device's context, and the memory, queues and backends that are made from it.
#include "backends/opencl/backend.hpp"
#include "backends/opencl/kind.hpp"
#include "backends/opencl/queue.hpp"
#include "backends/opencl/signal_guard.hpp"

namespace plait::opencl {
namespace {

/// DLPack's number for OpenCL.
constexpr int32_t type_id = 4;

struct Buffer final : DeviceBlock {
  explicit Buffer(Owned<cl_mem> made) : memory(std::move(made)) { handle = memory.get(); }
  Owned<cl_mem> memory;
};

Owned<cl_context> make_context(const DeviceInfo& device) {
  const SignalGuard signals;
  const cl_context_properties properties[] = {CL_CONTEXT_PLATFORM,
                                              reinterpret_cast<cl_context_properties>(device.platform), 0};
  return PLAIT_CL_MAKE(clCreateContext, properties, 1, &device.id, nullptr, nullptr);
}

class OpenClDriver final : public Driver {
 public:
  explicit OpenClDriver(const DeviceInfo& device)
      : device_(device), context_(make_context(device)), programs_(context_.get(), device) {}

  // A GPU reads memory in lines of up to 128 bytes.
  DeviceAttributes attributes() const override { return {.alignment = 128}; }

  std::unique_ptr<DeviceBlock> allocate(size_t bytes) override {
    require<DeviceError>(bytes <= device_.buffer_bytes,
                         "{} is out of memory: {} bytes are needed in one buffer, and it allows {}; use a "
                         "smaller batch, or device 'cpu'",
                         device_.description, bytes, device_.buffer_bytes);
    return std::make_unique<Buffer>(
        PLAIT_CL_MAKE(clCreateBuffer, context_.get(), CL_MEM_READ_WRITE, bytes, nullptr));
  }

  std::unique_ptr<Stream> make_stream() override { return std::make_unique<Queue>(context_.get(), device_); }

  std::shared_ptr<Backend> make_backend(StartedDevice& device) override {
    return opencl::make_backend({device, programs_, choose_variant(device_)});
  }

 private:
  const DeviceInfo& device_;
  const Owned<cl_context> context_;
  Programs programs_;
};

/// The registry calls a kind from one thread at a time, and never after a fork. The first list that is found
/// stays, so that an index keeps its meaning.
const std::vector<DeviceInfo>& known_devices() {
  constinit static const std::vector<DeviceInfo>* devices = nullptr;
  if (devices == nullptr) devices = new std::vector<DeviceInfo>(find_devices());
  return *devices;
}

std::vector<std::string> describe() {
  std::vector<std::string> descriptions;
  for (const DeviceInfo& device : known_devices()) descriptions.push_back(device.description);
  return descriptions;
}

std::unique_ptr<Driver> start(size_t index) {
  const std::vector<DeviceInfo>& devices = known_devices();
  require<DeviceError>(index < devices.size(), "there is no device 'opencl:{}'; the last is 'opencl:{}', {}",
                       index, devices.size() - 1, devices.back().description);
  return std::make_unique<OpenClDriver>(devices[index]);
}

}  // namespace

DeviceKind device_kind() {
  return {.name = "opencl", .type_id = type_id, .describe = describe, .start = start};
}

}  // namespace plait::opencl
