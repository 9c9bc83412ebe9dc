#include "backends/cpu/backend.hpp"

#include <cstdlib>

#include "backends/common/activations.hpp"
#include "backends/cpu/blocks.hpp"
#include "backends/cpu/context.hpp"
#include "backends/cpu/experts.hpp"
#include "backends/cpu/fuse.hpp"
#include "backends/cpu/integers.hpp"
#include "backends/cpu/sibling_products.hpp"
#include "graph/analysis.hpp"
#include "kernels/rows/copy.hpp"
#include "ops/movement/gather.hpp"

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
  CpuBackend(const kernels::Machine& machine, unsigned threads, bool may_rewrite)
      : machine_(machine), may_rewrite_(may_rewrite), weights_(threads) {}

  std::string_view name() const override { return "cpu"; }
  void rewrite(Graph& graph) const override {
    fuse_integers(graph, may_rewrite_);
    fuse_for_cpu(graph, may_rewrite_);
  }
  bool may_rewrite() const override { return may_rewrite_; }

  KernelPtr compile(const Node& node) const override {
    if (has_narrow_type(node)) return nullptr;
    // A Gather is a view only for some indices, which its own kernel sees to.
    if (KernelPtr view = node.op->as<Gather>() == nullptr ? compile_view(node) : nullptr) return view;
    if (KernelPtr pad = compile_pad(node)) return pad;
    const Context context{machine_, weights_};
    using Family = KernelPtr (*)(const Node&, const Context&);
    const auto first_of = [&](std::initializer_list<Family> families) -> KernelPtr {
      for (const Family family : families) {
        if (KernelPtr kernel = family(node, context)) return kernel;
      }
      return nullptr;
    };
    KernelPtr kernel =
        first_of({compile_integer_product, compile_quantized, compile_blocks, compile_sibling_products});
    if (!kernel && computes_in_float(node)) {
      kernel = first_of({compile_experts, compile_conv, compile_dense, compile_attention, compile_rotary,
                         compile_cached_attention, compile_kept_attention, compile_pool, compile_resize,
                         compile_normalization, compile_recurrent, compile_conv_transpose, compile_lookup,
                         compile_computed_conv, compile_fourier, compile_sampling, compile_plane_windows});
    }
    if (kernel) return kernel;
    return first_of({compile_elementwise, compile_matmul, compile_reduction, compile_gather_scatter,
                     compile_rearrangement, compile_arg_extreme, compile_top_k, compile_cumulative,
                     compile_einsum, compile_forest});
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
  bool may_rewrite_;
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

std::unique_ptr<Backend> make_backend(const kernels::Machine& machine, unsigned threads, bool may_rewrite) {
  return std::make_unique<CpuBackend>(machine, threads, may_rewrite);
}

}  // namespace plait::cpu
