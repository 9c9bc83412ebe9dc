#include "backends/gpu/routine.hpp"

#include <array>

#include "backends/gpu/queue.hpp"
#include "base/rounding.hpp"

namespace plait::gpu {
namespace {

static_assert(parameters::most_axes == max_rank);

}  // namespace

int narrow(int64_t number) {
  // Half the range is left for the kernels to count past an end by a tile or a work-group.
  constexpr int64_t most = int64_t{1} << 30;
  require<LimitError>(
      number >= -most && number <= most,
      "the GPU kernels count up to {}, and this needs {}; use a smaller batch, or device 'cpu'", most,
      number);
  return static_cast<int>(number);
}

Operand::Operand(const Place& place) : address(place.address), elements(place.address ? place.size() : 0) {
  int64_t reach = 0;
  for (size_t axis = 0; axis < place.rank(); ++axis)
    reach += (place.shape[axis] - 1) * std::abs(place.strides[axis]);
  narrow(reach);
}

parameters::Element element_of(DataType type) {
  using namespace parameters;
  const int kind = type == DataType::float32    ? element_float
                   : type == DataType::float16  ? element_half
                   : type == DataType::bfloat16 ? element_bfloat
                   : type == DataType::boolean  ? element_bool
                   : is_signed_integer(type)    ? element_signed
                                                : element_unsigned;
  return {kind, static_cast<int>(size_of(type))};
}

void copy_steps(const Place& place, std::span<int> steps) {
  for (size_t i = 0, axis = place.rank() - steps.size(); place.address && i < steps.size(); ++i, ++axis)
    steps[i] = place.shape[axis] > 1 ? narrow(place.strides[axis]) : 0;
}

parameters::Nest nest_over(const Shape& shape, const Order& order, std::initializer_list<Place> places) {
  narrow(element_count(shape));
  std::array<Strides, 4> strides;
  strides.fill(Strides(shape.size()));
  std::transform(places.begin(), places.end(), strides.begin(),
                 [&](const Place& place) { return broadcast_strides(place.shape, place.strides, shape); });
  parameters::Nest nest{};
  for (size_t level = order.size(); level-- > 0;) {
    const int64_t axis = order[level];
    if (shape[axis] == 1) continue;
    const int inner = nest.rank - 1;
    bool merges = inner >= 0;
    for (size_t i = 0; merges && i < strides.size(); ++i)
      merges = strides[i][axis] == int64_t{nest.steps[inner][i]} * nest.sizes[inner];
    if (merges) {
      nest.sizes[inner] *= narrow(shape[axis]);
      continue;
    }
    for (size_t i = 0; i < strides.size(); ++i) nest.steps[nest.rank][i] = narrow(strides[i][axis]);
    nest.sizes[nest.rank++] = narrow(shape[axis]);
  }
  return nest;
}

Routine::Routine(const Context& context, Source source, WeightFormat format)
    : Routine(context.programs.get(source, context.variant, format)) {
  compute_units_ = context.traits.compute_units;
}

Routine::Routine(const Program& program) : program_(&program), variant_(program.variant) {}

Source Routine::source() const { return program_->source; }
WeightFormat Routine::format() const { return program_->format; }

int Routine::vectors_in(int64_t elements) const { return narrow(ceil_div(elements, variant_->width)); }

int64_t Routine::groups_for(int64_t units) const { return ceil_div(units, variant_->group * variant_->span); }

parameters::Walk Routine::walk(parameters::Nest nest) const {
  parameters::Walk walk{.columns = nest.rank > 0 ? nest.sizes[0] : 1};
  std::copy_n(nest.steps[0], 4, walk.steps);
  walk.units = walk.vectors = vectors_in(walk.columns);
  for (int axis = 1; axis < nest.rank; ++axis, ++walk.rows.rank) {
    walk.rows.sizes[axis - 1] = nest.sizes[axis];
    std::copy_n(nest.steps[axis], 4, walk.rows.steps[axis - 1]);
    walk.units *= nest.sizes[axis];
  }
  return walk;
}

Step Routine::make_step(std::string parameters, int64_t groups, std::initializer_list<Operand> operands,
                        const std::string* culprit, double flops) const {
  Launch launch{.program = program_,
                .parameters = std::move(parameters),
                .groups = groups,
                .work = flops,
                .culprit = culprit};
  for (const Operand& operand : operands)
    launch.work += program_->element_work * static_cast<double>(operand.elements);
  return [launch = std::move(launch), operands = std::vector(operands)](const Frame& frame) {
    if (launch.groups == 0) return;
    Launch bound = launch;
    bound.operands.reserve(operands.size());
    for (const Operand& operand : operands)
      bound.operands.push_back(operand.address ? frame.on_device(operand.address) : operand.pointer);
    static_cast<Queue*>(frame.stream)->launch(std::move(bound));
  };
}

}  // namespace plait::gpu
