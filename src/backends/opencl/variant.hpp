// How the kernels cut their work, for each kind of device. The numbers become build options.
#pragma once

#include <cstdint>
#include <string_view>

namespace plait::opencl {

struct DeviceInfo;

struct Variant {
  std::string_view name;
  int64_t width;  ///< the lanes of a vector
  int64_t group;  ///< the work-items of a group, except in products
  int64_t span;   ///< the vectors that a work-item takes in element-wise work
  int64_t side;   ///< a product's work-group is this many work-items squared
  int64_t rows;   ///< the vectors of sums that each of them keeps

  int64_t panel() const { return side * width; }
};

/// The one that suits the device's limits, or that PLAIT_OPENCL_VARIANT names now. Throws DeviceError if that
/// is unknown, or more than the device can run.
const Variant& choose_variant(const DeviceInfo& device);

/// The next that needs fewer work-items in a group; null after one that needs only one.
const Variant* smaller_than(const Variant& variant);

}  // namespace plait::opencl
