// One small problem for a new program, whose answer plain loops on the CPU give.
#pragma once

#include <array>
#include <cmath>
#include <limits>
#include <random>

#include "backends/gpu/queue.hpp"
#include "base/function_ref.hpp"

namespace plait::gpu {

using Floats = std::vector<float>;
inline constexpr float trial_infinity = std::numeric_limits<float>::infinity();

template <class Function>
auto tabulated(int64_t count, const Function& function) {
  std::vector<decltype(function(0))> values(count);
  for (int i = 0; i < count; ++i) values[i] = function(i);
  return values;
}

/// Every problem has 3 rows of `size` columns, unless it is made of images.
class Trial {
 public:
  static constexpr int rows = 3;

  Trial(Port& port, const Program& program, int size)
      : size(size), count(rows * size), routine(program), port_(port), program_(program), queue_(port) {}

  const int size, count;
  const Routine routine;

  int below(int limit) { return static_cast<int>(random_() % limit); }

  /// Between -2 and 2, in at most so many steps, and with no more bits than the variant keeps of a factor.
  Floats numbers(int64_t length, int steps = 4096) {
    if (routine.variant().pieces == 1) steps = 256;
    return tabulated(length, [&](int) { return static_cast<float>(4.0 * below(steps) / steps - 2); });
  }

  template <class T>
  DevicePointer given(const std::vector<T>& values) {
    return given(values.data(), values.size() * sizeof(T));
  }

  DevicePointer given(const void* values, size_t bytes) {
    const DevicePointer pointer{blocks_.emplace_back(port_.allocate(bytes))->handle};
    queue_.upload(pointer, values, CopyRows::one(bytes));
    queue_.finish();
    return pointer;
  }

  DevicePointer room(int64_t length) {
    return given(Floats(length, std::numeric_limits<float>::quiet_NaN()));
  }

  /// Takes each operand's step from row to row, and from column to column.
  parameters::Walk walk(std::array<int, 4> down, std::array<int, 4> across) const {
    parameters::Nest nest{.rank = 2, .sizes = {size, rows}};
    std::copy(across.begin(), across.end(), nest.steps[0]);
    std::copy(down.begin(), down.end(), nest.steps[1]);
    return routine.walk(nest);
  }

  template <class Parameters>
  void launch(const Parameters& parameters, int64_t groups, std::vector<DevicePointer> operands) {
    queue_.launch({.program = &program_,
                   .parameters = {reinterpret_cast<const char*>(&parameters), sizeof parameters},
                   .operands = std::move(operands),
                   .groups = groups});
  }

  template <class Parameters>
  void launch_walk(const Parameters& parameters, std::vector<DevicePointer> operands) {
    launch(parameters, routine.groups_for(parameters.walk.units), std::move(operands));
  }

  /// `right` gives the value of each element.
  template <class T = float>
  void expect(DevicePointer out, int64_t length, FunctionRef<double(int)> right) {
    std::vector<T> found(length);
    queue_.download(found.data(), out, CopyRows::one(length * sizeof(T)));
    queue_.finish();
    const std::vector<double> expected = tabulated(length, right);
    double scale = 1;
    for (const double value : expected)
      scale = std::isfinite(value) ? std::max(scale, std::abs(value)) : scale;
    for (int64_t i = 0; i < length; ++i) {
      require<DeviceError>(found[i] == expected[i] || std::abs(found[i] - expected[i]) <= 2e-5 * scale,
                           "{} computes wrong values: in a check of the kernel '{}' it gave {} for {:.7}; "
                           "update its driver, or use device 'cpu'",
                           port_.traits().description, program_.kernel, found[i], expected[i]);
    }
  }

 private:
  Port& port_;
  const Program& program_;
  std::vector<std::unique_ptr<DeviceBlock>> blocks_;
  Queue queue_;
  std::minstd_rand random_{1};  // NOLINT(bugprone-random-generator-seed): the same problems each time
};

// In products.cpp.
void try_product(Trial& trial);
void try_thin(Trial& trial);
void try_pack(Trial& trial);
void try_window(Trial& trial, bool pools);
void try_look_up(Trial& trial);

// In attention.cpp.
void try_hide_keys(Trial& trial);
void try_attention(Trial& trial);
void try_rotate(Trial& trial);
void try_cache_tokens(Trial& trial);
void try_attend_to_cache(Trial& trial);

}  // namespace plait::gpu
