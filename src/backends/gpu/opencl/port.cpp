// An OpenCL device's context, and the memory, programs and queues that are made from it.
#include "backends/gpu/opencl/channel.hpp"
#include "backends/gpu/opencl/compiled.hpp"
#include "backends/gpu/opencl/kind.hpp"
#include "backends/gpu/opencl/signal_guard.hpp"
#include "backends/gpu/opencl/variant.hpp"
#include "base/error.hpp"

namespace plait::gpu::opencl {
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

Traits traits_of(const DeviceInfo& device) {
  // PoCL compiles a kernel again for a longer side of the grid, and some GPUs cannot run one.
  return {
      .api = "opencl",
      .description = device.description,
      .identity = device.identity,
      .compute_units = device.compute_units,
      .widest_grid = 65534,
      .needs_widest_grid_first = device.description.find("Portable Computing Language") != std::string::npos};
}

class OpenClPort final : public Port {
 public:
  explicit OpenClPort(const DeviceInfo& device)
      : device_(device), traits_(traits_of(device)), context_(make_context(device)) {}

  const Traits& traits() const override { return traits_; }
  const Variant& variant_for(kernels::Precision /*precision*/) const override {
    return choose_variant(device_);
  }

  std::unique_ptr<DeviceBlock> allocate(size_t bytes) override {
    require<DeviceError>(bytes <= device_.buffer_bytes,
                         "{} is out of memory: {} bytes are needed in one buffer, and it allows {}; use a "
                         "smaller batch, or device 'cpu'",
                         device_.description, bytes, device_.buffer_bytes);
    return std::make_unique<Buffer>(
        PLAIT_CL_MAKE(clCreateBuffer, context_.get(), CL_MEM_READ_WRITE, bytes, nullptr));
  }

  std::unique_ptr<Channel> make_channel() override { return open_channel(context_.get(), device_.id); }

  // Drivers print their warnings, which are no use to the host program.
  std::string options(bool flushes) const override {
    return fmt::format(
        "-cl-std=CL1.2 -w {}{}",
        device_.divides_exactly ? "-cl-fp32-correctly-rounded-divide-sqrt" : "-DDIVIDES_ROUGHLY",
        flushes ? " -cl-denorms-are-zero" : "");
  }

  std::unique_ptr<Code> compile(const Build& build) override {
    return std::make_unique<Compiled>(context_.get(), device_, build);
  }

  std::unique_ptr<Code> load(const Build& build, const std::string& binary) override {
    try {
      return std::make_unique<Compiled>(context_.get(), device_, build, binary);
    } catch (const DeviceError&) {
      return nullptr;
    }
  }

 private:
  const DeviceInfo& device_;
  const Traits traits_;
  const Owned<cl_context> context_;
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
  return make_driver(std::make_unique<OpenClPort>(devices[index]));
}

}  // namespace

DeviceKind device_kind() {
  return {.name = "opencl", .type_id = type_id, .describe = describe, .start = start};
}

}  // namespace plait::gpu::opencl
