#include "kernels/machine.hpp"

#include <algorithm>

#include <unistd.h>

namespace plait::kernels {
namespace {

int64_t l2_bytes() {
  // Virtual machines and Arm systems often report nothing, or a cache that several cores share.
  constexpr int64_t kib = 1024;
  const int64_t reported = sysconf(_SC_LEVEL2_CACHE_SIZE);
  return reported >= 256 * kib ? std::min(reported, 2048 * kib) : 512 * kib;
}

}  // namespace

Machine::Machine(const SimdTarget& target, int64_t cache_bytes, Features present)
    : simd(&target),
      features(present),
      l2_floats((cache_bytes > 0 ? cache_bytes : l2_bytes()) / static_cast<int64_t>(sizeof(float))) {}

const PieceMicroKernel* Machine::piece_product() const {
  for (const PieceMicroKernel& kernel : simd->piece_products) {
    if (offers(kernel) && kernel.most_pieces >= pieces()) return &kernel;
  }
  return nullptr;
}

std::vector<std::string_view> Machine::unit_names() const {
  std::vector<std::string_view> names;
  const auto note = [&](const MicroKernel& kernel) {
    if (features.contains(kernel.needs) && std::ranges::count(names, kernel.name) == 0)
      names.push_back(kernel.name);
  };
  std::ranges::for_each(simd->byte_products, note);
  std::ranges::for_each(simd->piece_products, note);
  return names;
}

}  // namespace plait::kernels
