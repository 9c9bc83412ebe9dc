#include "backends/opencl/variant.hpp"

#include <algorithm>
#include <cstdlib>

#include "backends/opencl/devices.hpp"
#include "base/error.hpp"

namespace plait::opencl {
namespace {

constexpr Variant tiles_16{"tiles-16", 4, 64, 1, 16, 4};
constexpr Variant tiles_8{"tiles-8", 4, 64, 1, 8, 4};
// Each keeps 12 registers of sums: of 16, 8 and 4 floats.
constexpr Variant registers_12{"registers-12", 16, 1, 64, 1, 12};
constexpr Variant registers_6{"registers-6", 16, 1, 64, 1, 6};
constexpr Variant registers_3{"registers-3", 16, 1, 64, 1, 3};
constexpr const Variant* variants[] = {&tiles_16, &tiles_8, &registers_12, &registers_6, &registers_3};

bool fits(const Variant& variant, const DeviceInfo& device) {
  const int64_t items = variant.side * variant.side;
  const int64_t tile_floats = variant.side * variant.rows * (variant.side + 1) + items * variant.width;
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

const Variant* smaller_than(const Variant& variant) {
  return &variant == &tiles_16 ? &tiles_8 : &variant == &tiles_8 ? &registers_3 : nullptr;
}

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

}  // namespace plait::opencl
