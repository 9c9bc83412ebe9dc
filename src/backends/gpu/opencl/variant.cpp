#include "backends/gpu/opencl/variant.hpp"

#include <algorithm>
#include <cstdlib>

#include "backends/gpu/kernels/parameters.h"
#include "base/error.hpp"

namespace plait::gpu::opencl {
namespace {

constexpr const Variant* variants[] = {&tiles_16, &tiles_8, &registers_12, &registers_6, &registers_3};

bool fits(const Variant& variant, const DeviceInfo& device) {
  const int64_t items = variant.side * variant.side;
  // The most that a kernel needs: a product of few rows, or attention over a cache.
  const int64_t tile_floats =
      variant.width * std::max(items * variant.rows, parameters::most_head_size + 2 * variant.group);
  return static_cast<size_t>(std::max(items, variant.group)) <= device.group_size &&
         (items == 1 || tile_floats * sizeof(float) <= device.local_bytes);
}

const Variant& best_for(const DeviceInfo& device) {
  if ((device.type & CL_DEVICE_TYPE_GPU) != 0 || (device.type & CL_DEVICE_TYPE_CPU) == 0) {
    if (fits(tiles_16, device)) return tiles_16;
    if (fits(tiles_8, device)) return tiles_8;
  }
  return device.vector_floats >= 16 ? registers_12 : device.vector_floats >= 8 ? registers_6 : registers_3;
}

}  // namespace

const Variant& choose_variant(const DeviceInfo& device) {
  const char* wanted = std::getenv("PLAIT_OPENCL_VARIANT");
  if (wanted == nullptr || *wanted == '\0') return best_for(device);
  std::string names;
  for (const Variant* variant : variants) {
    if (!fits(*variant, device)) continue;
    if (variant->name == wanted) return *variant;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", variant->name);
  }
  fail<DeviceError>("PLAIT_OPENCL_VARIANT is '{}', but {} runs only: {}", wanted, device.description, names);
}

}  // namespace plait::gpu::opencl
