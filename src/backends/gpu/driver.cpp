// A port as the driver of a device.
#include "backends/gpu/backend.hpp"
#include "backends/gpu/queue.hpp"

namespace plait::gpu {
namespace {

class GpuDriver final : public Driver {
 public:
  explicit GpuDriver(std::unique_ptr<Port> port) : port_(std::move(port)), programs_(*port_) {}

  // A GPU reads memory in lines of up to 128 bytes.
  DeviceAttributes attributes() const override {
    return {.alignment = 128,
            .is_concurrent = true,
            .holds_tensors = true,
            .has_addresses = port_->traits().has_addresses};
  }

  std::unique_ptr<DeviceBlock> allocate(size_t bytes) override { return port_->allocate(bytes); }
  std::unique_ptr<Stream> make_stream() override { return std::make_unique<Queue>(*port_); }
  void synchronize() override { port_->synchronize(); }

  std::shared_ptr<Backend> make_backend(StartedDevice& device, kernels::Precision precision) override {
    return gpu::make_backend({device, port_->traits(), programs_, port_->variant_for(precision)});
  }

 private:
  const std::unique_ptr<Port> port_;
  Programs programs_;
};

}  // namespace

std::unique_ptr<Driver> make_driver(std::unique_ptr<Port> port) {
  return std::make_unique<GpuDriver>(std::move(port));
}

}  // namespace plait::gpu
