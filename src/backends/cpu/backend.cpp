#include "backends/cpu/backend.hpp"

#include <cstdlib>

#include "backends/common/activations.hpp"
#include "backends/cpu/blocks.hpp"
#include "backends/cpu/cast.hpp"
#include "backends/cpu/context.hpp"
#include "backends/cpu/experts.hpp"
#include "backends/cpu/fuse.hpp"
#include "backends/cpu/integers.hpp"
#include "backends/cpu/sibling_products.hpp"
#include "kernels/rows/copy.hpp"

namespace plait::cpu {
namespace {

/// The position of `wanted` among `names`.
size_t find_choice(const std::vector<std::string_view>& names, std::string_view wanted,
                   std::string_view setting, std::string_view what) {
  const auto found = std::ranges::find(names, wanted);
  if (found != names.end()) return found - names.begin();
  std::string listed;
  for (const std::string_view name : names) listed += fmt::format("{}{}", listed.empty() ? "" : ", ", name);
  fail<DeviceError>("PLAIT_SIMD is '{}', but this processor runs only{}: {}", setting, what, listed);
}

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(const kernels::Machine& machine) : machine_(machine) {}

  std::string_view name() const override { return "cpu"; }
  void rewrite(Graph& graph) const override {
    fuse_integers(graph);
    fuse_for_cpu(graph);
  }

  KernelPtr compile(const Node& node) const override {
    if (KernelPtr view = compile_view(node)) return view;
    if (KernelPtr pad = compile_pad(node)) return pad;
    if (KernelPtr select = compile_select(node)) return select;
    if (KernelPtr cast = compile_cast(node)) return cast;
    const Context context{machine_, weights_};
    if (KernelPtr product = compile_integer_product(node, context)) return product;
    if (KernelPtr quantized = compile_quantized(node, context)) return quantized;
    if (KernelPtr blocks = compile_blocks(node, context)) return blocks;
    if (KernelPtr siblings = compile_sibling_products(node, context)) return siblings;
    if (!computes_in_float(node)) return nullptr;
    if (KernelPtr experts = compile_experts(node, context)) return experts;
    for (const auto family :
         {compile_conv, compile_dense, compile_matmul, compile_attention, compile_rotary,
          compile_cached_attention, compile_kept_attention, compile_elementwise, compile_pool, compile_resize,
          compile_normalization, compile_recurrent, compile_conv_transpose, compile_lookup}) {
      if (KernelPtr kernel = family(node, context)) return kernel;
    }
    return nullptr;
  }

  Copier copier() const override {
    return [simd = machine_.simd](const Place& from, const Place& to) -> Step {
      kernels::LoopNest<2> nest;
      for (const int64_t axis : to.order()) nest.add(to.shape[axis], {from.strides[axis], to.strides[axis]});
      return [copy = kernels::StridedCopy(*simd, nest, size_of(to.type)), source = from.address,
              target = to.address](const Frame& frame) {
        copy.run(frame.parallel, frame.at<std::byte>(source), frame.at<std::byte>(target));
      };
    };
  }

 private:
  kernels::Machine machine_;
  mutable WeightPool weights_;  // a backend serves one load, on one thread
};

}  // namespace

kernels::Machine chosen_machine(int64_t cache_bytes) {
  const auto targets = kernels::runnable_targets();
  const char* variable = std::getenv("PLAIT_SIMD");
  const std::string_view setting = variable != nullptr ? variable : "";
  const size_t plus = setting.find('+');
  std::vector<std::string_view> names;
  names.reserve(targets.size());
  for (const kernels::SimdTarget* target : targets) names.push_back(target->name);
  const std::string_view target = setting.substr(0, plus);
  kernels::Machine machine(*targets[target.empty() ? 0 : find_choice(names, target, setting, "")],
                           cache_bytes);
  if (plus == std::string_view::npos) return machine;
  names = machine.unit_names();
  machine.forced =
      names[find_choice(names, setting.substr(plus + 1), setting, " these units with that target")];
  return machine;
}

std::unique_ptr<Backend> make_backend(const kernels::Machine& machine) {
  return std::make_unique<CpuBackend>(machine);
}

}  // namespace plait::cpu
