#include "backends/gpu/backend.hpp"

#include "backends/common/fuse.hpp"
#include "backends/gpu/port.hpp"

namespace plait::gpu {
namespace {

class GpuBackend final : public Backend {
 public:
  explicit GpuBackend(const Context& context) : context_(context) {}

  std::string_view name() const override { return context_.traits.api; }
  StartedDevice* device() const override { return &context_.device; }
  bool may_refuse() const override { return false; }
  bool keeps_narrow_matrices() const override { return true; }

  Claim claim(std::span<const Node* const> chain) const override {
    std::string reason = objection_to(*chain.front());
    return {reason.empty() ? 1U : 0U, std::move(reason)};
  }

  void rewrite(Graph& graph) const override { fuse(graph); }

  KernelPtr compile(const Node& node) const override {
    for (const auto family : {compile_movement, compile_window, compile_matmul, compile_attention,
                              compile_cached_attention, compile_elementwise, compile_rotary, compile_rows}) {
      if (KernelPtr kernel = family(node, context_)) return kernel;
    }
    return nullptr;
  }

  Copier copier() const override { return make_copier(context_); }

 private:
  Context context_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(const Context& context) {
  return std::make_unique<GpuBackend>(context);
}

}  // namespace plait::gpu
