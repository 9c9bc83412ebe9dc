// How the kernels cut their work, for each kind of device. The numbers become build options.
#pragma once

#include <cstdint>
#include <string_view>

namespace plait::gpu {

struct Variant {
  std::string_view name;
  int64_t width;                     ///< the lanes of a vector
  int64_t group;                     ///< the work-items of a group, except in products
  int64_t span;                      ///< the vectors that a work-item takes in element-wise work
  int64_t side;                      ///< a product's work-group is this many work-items squared
  int64_t rows;                      ///< the vectors of sums that each of them keeps
  const Variant* smaller = nullptr;  ///< needs fewer work-items in a group; null if this needs only one
  int64_t pieces = 0;                ///< the bfloat16s that stand for a factor on tensor cores

  int64_t panel() const { return side * width; }
};

// Each keeps 12 registers of sums: of 16, 8 and 4 floats.
inline constexpr Variant registers_12{"registers-12", 16, 1, 64, 1, 12};
inline constexpr Variant registers_6{"registers-6", 16, 1, 64, 1, 6};
inline constexpr Variant registers_3{"registers-3", 16, 1, 64, 1, 3};
inline constexpr Variant tiles_8{"tiles-8", 4, 64, 1, 8, 4, &registers_3};
inline constexpr Variant tiles_16{"tiles-16", 4, 64, 1, 16, 4, &tiles_8};
inline constexpr Variant tensor_1{"tensor-1", 4, 64, 1, 16, 4, &tiles_8, 1};
inline constexpr Variant tensor_2{"tensor-2", 4, 64, 1, 16, 4, &tiles_8, 2};

}  // namespace plait::gpu
