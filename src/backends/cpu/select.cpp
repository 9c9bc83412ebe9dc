// Where, on elements of any type and operands that lie anyhow.
#include "backends/cpu/context.hpp"
#include "kernels/loops.hpp"
#include "ops/math/binary.hpp"

namespace plait::cpu {
namespace {

/// Over the condition, the two choices and the output.
using Nest = kernels::LoopNest<4>;

/// Masks rather than a branch, since conditions follow no pattern. Runs of a fixed length let the compiler
/// use the vectors that every processor has.
template <class Bits, int64_t count>
[[gnu::always_inline]] inline void select_run(const uint8_t* condition, const Bits* a, const Bits* b,
                                              Bits* out, const Nest::Offsets& steps) {
  Bits chosen[count];
  for (int64_t i = 0; i < count; ++i) {
    const auto mask = static_cast<Bits>(condition[i * steps[0]] != 0 ? ~Bits{} : 0);
    chosen[i] = (a[i * steps[1]] & mask) | (b[i * steps[2]] & ~mask);
  }
  for (int64_t i = 0; i < count; ++i) out[i * steps[3]] = chosen[i];
}

template <class Bits>
void select_row(int64_t count, const uint8_t* condition, const Bits* a, const Bits* b, Bits* out,
                const Nest::Offsets& steps) {
  constexpr int64_t run = 16;
  int64_t done = 0;
  const auto take_runs = [&]<int64_t a_step, int64_t b_step>() {
    constexpr Nest::Offsets known{1, a_step, b_step, 1};
    if (steps != known) return;
    for (; done + run <= count; done += run)
      select_run<Bits, run>(condition + done, a + done * a_step, b + done * b_step, out + done, known);
  };
  take_runs.template operator()<1, 1>();
  take_runs.template operator()<1, 0>();
  take_runs.template operator()<0, 1>();
  for (; done < count; ++done) {
    select_run<Bits, 1>(condition + done * steps[0], a + done * steps[1], b + done * steps[2],
                        out + done * steps[3], steps);
  }
}

template <class Bits>
Step select_step(Nest planes, const std::array<Address, 4>& at) {
  const Nest::Loop columns = planes.take_innermost();
  const Nest::Loop rows = planes.take_innermost();
  return [=](const Frame& frame) {
    kernels::for_blocks(
        frame.parallel, planes.count(), {rows.count, columns.count}, 1, [&](const kernels::Block& block) {
          const Nest::Offsets plane = planes.offsets(block.plane);
          for (int64_t row = block.row; row < block.row + block.extent.rows; ++row) {
            const auto offset = [&](size_t i) {
              return plane[i] + row * rows.strides[i] + block.column * columns.strides[i];
            };
            select_row<Bits>(block.extent.columns, frame.at<uint8_t>(at[0]) + offset(0),
                             frame.at<Bits>(at[1]) + offset(1), frame.at<Bits>(at[2]) + offset(2),
                             frame.at<Bits>(at[3]) + offset(3), columns.strides);
          }
        });
  };
}

bool lower_select(Lowering& lowering) {
  const Shape shape = lowering.output_shape();
  size_t largest = 1;
  for (const size_t i : {2, 0})
    largest = lowering.input(i).size() > lowering.input(largest).size() ? i : largest;
  const Order order = lowering.input(largest).broadcast_to(shape).order();
  const Place places[] = {lowering.input(0).broadcast_to(shape), lowering.input(1).broadcast_to(shape),
                          lowering.input(2).broadcast_to(shape), lowering.output(0, order, Spacing::rows)};
  Nest nest;
  for (const int64_t axis : order) {
    nest.add(shape[axis], {places[0].strides[axis], places[1].strides[axis], places[2].strides[axis],
                           places[3].strides[axis]});
  }
  const size_t bytes = size_of(places[3].type);
  const auto make_step = bytes == 8   ? select_step<uint64_t>
                         : bytes == 4 ? select_step<uint32_t>
                         : bytes == 2 ? select_step<uint16_t>
                                      : select_step<uint8_t>;
  lowering.emit(
      "select", 0,
      make_step(nest, {places[0].address, places[1].address, places[2].address, places[3].address}));
  return true;
}

}  // namespace

KernelPtr compile_select(const Node& node) {
  return node.op->as<Where>() != nullptr ? make_kernel(&lower_select) : nullptr;
}

}  // namespace plait::cpu
