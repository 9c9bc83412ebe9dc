#include "backends/cpu/backend.hpp"

#include <cstdlib>

#include "backends/common/activations.hpp"
#include "backends/cpu/cast.hpp"
#include "backends/cpu/context.hpp"
#include "backends/cpu/fuse.hpp"
#include "backends/cpu/integers.hpp"
#include "kernels/rows/copy.hpp"

namespace plait::cpu {
namespace {

const kernels::SimdTarget& chosen_target() {
  const auto targets = kernels::runnable_targets();
  const char* wanted = std::getenv("PLAIT_SIMD");
  if (wanted == nullptr || *wanted == '\0') return *targets.front();
  std::string names;
  for (const kernels::SimdTarget* target : targets) {
    if (target->name == wanted) return *target;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", target->name);
  }
  fail<DeviceError>("PLAIT_SIMD is '{}', but this processor runs only: {}", wanted, names);
}

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(int64_t cache_bytes) : machine_(chosen_target(), cache_bytes) {}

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
    if (!computes_in_float(node)) return nullptr;
    for (const auto family :
         {compile_conv, compile_matmul, compile_elementwise, compile_pool, compile_resize,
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

std::vector<std::string_view> simd_targets() {
  std::vector<std::string_view> names;
  for (const kernels::SimdTarget* target : kernels::runnable_targets()) names.push_back(target->name);
  return names;
}

std::string_view simd_target() { return chosen_target().name; }

std::unique_ptr<Backend> make_backend(int64_t cache_bytes) {
  return std::make_unique<CpuBackend>(cache_bytes);
}

}  // namespace plait::cpu
