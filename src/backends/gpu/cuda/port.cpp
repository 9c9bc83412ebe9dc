// NVIDIA's cards, and the memory, modules and streams that are made in the primary context of each.
#include <bit>

#include "backends/gpu/cuda/channel.hpp"
#include "backends/gpu/cuda/kind.hpp"
#include "backends/gpu/cuda/module.hpp"
#include "backends/gpu/cuda/nvrtc.hpp"
#include "base/error.hpp"

namespace plait::gpu::cuda {
namespace {

/// DLPack's number for CUDA.
constexpr int32_t type_id = 2;
/// The first with __grid_constant__, and the first whose tensor cores take bfloat16.
constexpr int oldest_capability = 70, tensor_capability = 80;

struct Card {
  int device = 0;
  int capability = 0;  ///< 86 for 8.6
  int multiprocessors = 0;
  std::string description;
};

Card examine(int index) {
  Card card;
  PLAIT_CU(cuDeviceGet, &card.device, index);
  const auto attribute = [&](int which) {
    int value = 0;
    PLAIT_CU(cuDeviceGetAttribute, &value, which, card.device);
    return value;
  };
  constexpr int multiprocessor_count = 16, capability_major = 75, capability_minor = 76;
  card.capability = 10 * attribute(capability_major) + attribute(capability_minor);
  card.multiprocessors = attribute(multiprocessor_count);
  char name[256] = {};
  PLAIT_CU(cuDeviceGetName, name, sizeof name - 1, card.device);
  card.description = fmt::format("{} (sm_{}, CUDA {}.{})", name, card.capability, api().version / 1000,
                                 api().version % 1000 / 10);
  return card;
}

/// The registry calls a kind from one thread at a time, and never after a fork.
const std::vector<Card>& known_cards() {
  constinit static const std::vector<Card>* cards = nullptr;
  if (cards != nullptr) return *cards;
  open_driver();
  int count = 0;
  PLAIT_CU(cuDeviceGetCount, &count);
  require<DeviceError>(count > 0, "NVIDIA's driver has no device; check nvidia-smi and CUDA_VISIBLE_DEVICES");
  std::vector<Card> found(count);
  for (int index = 0; index < count; ++index) found[index] = examine(index);
  return *(cards = new std::vector(std::move(found)));
}

struct Allocation final : DeviceBlock {
  Allocation(ContextHandle context, size_t bytes) {
    const Current current(context);
    Address address = 0;
    PLAIT_CU(cuMemAlloc, &address, bytes);
    memory = Owned<DeviceBytes*>(std::bit_cast<DeviceBytes*>(address), {context});
    handle = memory.get();
  }

  Owned<DeviceBytes*> memory;
};

class CudaPort final : public Port {
 public:
  explicit CudaPort(const Card& card)
      : card_(card),
        nvrtc_(api().version, card.capability),
        traits_{.api = "cuda",
                .description = card.description,
                .identity = fmt::format("{}\n{}\n", card.description, nvrtc_.name()),
                .compute_units = card.multiprocessors,
                .widest_grid = size_t{1} << 40,
                .fuses_attention = true,
                .has_addresses = true} {
    // The context that the CUDA runtime uses too, so that plait and PyTorch share one. It is never given
    // back.
    PLAIT_CU(cuDevicePrimaryCtxRetain, &context_, card.device);
  }

  const Traits& traits() const override { return traits_; }

  const Variant& variant_for(kernels::Precision precision) const override {
    if (card_.capability < tensor_capability || precision == kernels::Precision::highest) return tiles_16;
    return precision == kernels::Precision::high ? tensor_2 : tensor_1;
  }

  std::unique_ptr<DeviceBlock> allocate(size_t bytes) override {
    return std::make_unique<Allocation>(context_, bytes);
  }
  std::unique_ptr<Channel> make_channel() override { return open_channel(context_); }

  void synchronize() override {
    const Current current(context_);
    check(api().cuCtxSynchronize(), "cuCtxSynchronize");
  }

  std::string options(bool flushes) const override { return fmt::format("--std=c++17 --ftz={}", flushes); }

  std::unique_ptr<Code> compile(const Build& build) override {
    return std::make_unique<Module>(context_, build.kernel, nvrtc_.compile(build));
  }

  std::unique_ptr<Code> load(const Build& build, const std::string& binary) override {
    try {
      return std::make_unique<Module>(context_, build.kernel, binary);
    } catch (const DeviceError&) {
      return nullptr;
    }
  }

 private:
  const Card& card_;
  const Nvrtc nvrtc_;
  const Traits traits_;
  ContextHandle context_ = nullptr;
};

std::vector<std::string> describe() {
  std::vector<std::string> descriptions;
  for (const Card& card : known_cards()) descriptions.push_back(card.description);
  return descriptions;
}

std::unique_ptr<Driver> start(size_t index) {
  const std::vector<Card>& cards = known_cards();
  require<DeviceError>(index < cards.size(), "there is no device 'cuda:{}'; the last is 'cuda:{}', {}", index,
                       cards.size() - 1, cards.back().description);
  require<DeviceError>(cards[index].capability >= oldest_capability,
                       "{} is older than sm_{}, which plait's kernels for CUDA need; use device 'opencl'",
                       cards[index].description, oldest_capability);
  return make_driver(std::make_unique<CudaPort>(cards[index]));
}

bool is_installed() {
  try {
    return open_nvrtc(driver_version()) != nullptr;
  } catch (const DeviceError&) {
    return false;
  }
}

}  // namespace

DeviceKind device_kind() {
  return {
      .name = "cuda", .type_id = type_id, .describe = describe, .start = start, .is_installed = is_installed};
}

}  // namespace plait::gpu::cuda
