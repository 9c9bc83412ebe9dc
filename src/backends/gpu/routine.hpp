// A compiled kernel as the operators' code sees it, which makes the steps that launch it; and the loops that
// kernels share. Sizes are parameters, so a new shape compiles nothing.
#pragma once

#include <initializer_list>
#include <span>
#include <string>

#include "backends/common/views.hpp"
#include "backends/gpu/kernels/parameters.h"
#include "backends/gpu/variant.hpp"
#include "backends/gpu/weight_format.hpp"
#include "device/started_device.hpp"

namespace plait::gpu {

struct Program;
struct Traits;
class Programs;

enum class Source {
  product,
  thin,
  pack,
  depthwise,
  pool,
  elementwise,
  logic,
  math,
  move,
  look_up,
  resample,
  hide_keys,
  attention,
  rotate,
  cache_tokens,
  attend_to_cache,
  softmax,
  norm,
  reduce,
  sum_integers,
};

/// What kernels are compiled with. They all last for ever.
struct Context {
  StartedDevice& device;
  const Traits& traits;
  Programs& programs;
  const Variant& variant;
};

/// The kernels count in 32 bits, which GPUs do much faster than in 64. Throws LimitError.
int narrow(int64_t number);

/// A kernel's argument: a place, memory outside the plan, or nothing.
struct Operand {
  Operand() = default;
  /// Throws LimitError if the kernel could not address all of it.
  Operand(const Place& place);
  /// They must outlive the step.
  Operand(const DeviceMemory& packed) : pointer{packed.handle()} {}
  Operand(DevicePointer elsewhere) : pointer(elsewhere) {}
  /// A place of which the kernel reads little.
  static Operand table(const Place& place) {
    Operand operand(place);
    operand.elements = 0;
    return operand;
  }

  Address address;
  DevicePointer pointer;  ///< if it has no address
  int64_t elements = 0;   ///< of a place
};

parameters::Element element_of(DataType type);

/// The strides of the last axes, with 0 for one of size 1. It does nothing for a place with no address.
void copy_steps(const Place& place, std::span<int> steps);

/// An input as it lies, or a place with no address if it is omitted.
inline Place optional_input(Lowering& lowering, size_t index) {
  return lowering.has(index) ? lowering.input(index) : Place();
}

/// Loops over `shape` in that order, merged where the strides allow. The places broadcast to it.
parameters::Nest nest_over(const Shape& shape, const Order& order, std::initializer_list<Place> places);

class Routine {
 public:
  /// Builds the program, if this is its first use on the device.
  Routine(const Context& context, Source source, WeightFormat format = {});
  explicit Routine(const Program& program);

  /// That of the context, or a smaller one: see Programs::get.
  const Variant& variant() const { return *variant_; }
  Source source() const;
  WeightFormat format() const;
  int64_t compute_units() const { return compute_units_; }
  int vectors_in(int64_t elements) const;
  /// The work-groups for a kernel that loops with FOR_UNITS.
  int64_t groups_for(int64_t units) const;

  /// Takes the innermost loop for the columns.
  parameters::Walk walk(parameters::Nest nest) const;
  /// Over the elements of `out` in the order in which they lie.
  parameters::Walk walk(const Place& out, std::initializer_list<Place> places) const {
    return walk(nest_over(out.shape, out.order(), places));
  }

  /// `culprit` labels the node for a kernel that may report a fault, and must outlive the step. `flops` is
  /// its arithmetic, where that is more than a little for each element.
  template <class Parameters>
  Step step(const Parameters& parameters, int64_t groups, std::initializer_list<Operand> operands,
            const std::string* culprit = nullptr, double flops = 0) const {
    return make_step({reinterpret_cast<const char*>(&parameters), sizeof parameters}, groups, operands,
                     culprit, flops);
  }

 private:
  Step make_step(std::string parameters, int64_t groups, std::initializer_list<Operand> operands,
                 const std::string* culprit, double flops) const;

  const Program* program_;
  const Variant* variant_;
  int64_t compute_units_ = 1;
};

}  // namespace plait::gpu
