// Gathers and scatters. Updates to the same element apply in row-major order, on one thread.
#include "backends/cpu/elements/plain_loop.hpp"
#include "backends/cpu/indexed/addressing.hpp"
#include "base/checkpoint.hpp"
#include "kernels/rows/move.hpp"
#include "ops/movement/gather.hpp"
#include "ops/movement/scatter.hpp"

namespace plait::cpu {
namespace {

/// Some slices, or the same part of each. They lie at `offsets` in one tensor, and end to end in the other.
struct Slices {
  int64_t count, length;
  const int64_t* offsets;
  void *addressed, *dense;
};
using SliceLoop = void (*)(const Slices&);

template <class Bits, bool gathers>
void move_slices(const Slices& slices) {
  const auto [count, length, offsets, addressed, dense] = slices;
  const auto move = [](Bits* there, Bits* here, size_t bytes) {
    std::memcpy(gathers ? here : there, gathers ? there : here, bytes);
  };
  Bits *const data = static_cast<Bits*>(addressed), *const packed = static_cast<Bits*>(dense);
  if (length == 1) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; ++i) move(data + offsets[i], packed + i, sizeof(Bits));
    return;
  }
  for (int64_t i = 0; i < count; ++i) move(data + offsets[i], packed + i * length, length * sizeof(Bits));
}

template <bool gathers>
SliceLoop moving_loop(DataType type) {
  return kernels::with_bits_of(size_of(type),
                               []<class Bits>(Bits) -> SliceLoop { return move_slices<Bits, gathers>; });
}

template <class T, class Join>
SliceLoop joining_loop(Join /*join*/) {
  return [](const Slices& slices) {
    for (int64_t i = 0; i < slices.count; ++i) {
      T* const target = static_cast<T*>(slices.addressed) + slices.offsets[i];
      const T* const updates = static_cast<const T*>(slices.dense) + i * slices.length;
      if (slices.length == 1) {
        *target = static_cast<T>(Join()(*target, *updates));
      } else {
        map_in_runs(slices.length, target, Join(), target, updates);
      }
    }
  };
}

SliceLoop scattering_loop(Scatter::Reduction reduction, DataType type) {
  using Kind = Scatter::Reduction;
  if (reduction == Kind::none) return moving_loop<false>(type);
  return among_usual_types(type, [&]<class T>(T) {
    if (reduction == Kind::add) return joining_loop<T>([](T a, T b) { return wrapping(a) + wrapping(b); });
    if (reduction == Kind::mul) return joining_loop<T>([](T a, T b) { return wrapping(a) * wrapping(b); });
    if (reduction == Kind::max) return joining_loop<T>([](T a, T b) { return greater_of(a, b); });
    return joining_loop<T>([](T a, T b) { return lesser_of(a, b); });
  });
}

/// A task takes whole runs of `run` slices, and a part of each if they are long.
Step slice_step(const Addressing& addressing, int64_t run, SliceLoop loop, const Place& addressed,
                Address dense) {
  const auto bytes = static_cast<int64_t>(size_of(addressed.type));
  return [=, data = addressed.address](const Frame& frame) {
    const int64_t length = addressing.length();
    const int64_t share = kernels::even_share(length, 4 * kernels::task_elements),
                  parts = ceil_div(length, share);
    const int64_t at_once = std::clamp<int64_t>(kernels::task_elements / length, 1, Addressing::block);
    const auto take = [&](int64_t first, int64_t last, int64_t part) {
      int64_t offsets[Addressing::block];
      for (const int64_t skipped = part * share; first < last; first += at_once) {
        const int64_t count = std::min(at_once, last - first);
        checkpoint(count * share);
        addressing.find(frame, first, count, offsets);
        loop({count, std::min(share, length - skipped), offsets, frame.at<std::byte>(data) + skipped * bytes,
              frame.at<std::byte>(dense) + (first * length + skipped) * bytes});
      }
    };
    kernels::for_runs(frame.parallel, addressing.count() / run * parts, run * share,
                      [&](int64_t first, int64_t count, std::byte*) {
                        if (parts == 1) return take(first * run, (first + count) * run, 0);
                        for (int64_t task = first; task < first + count; ++task)
                          take(task / parts * run, (task / parts + 1) * run, task % parts);
                      });
  };
}

template <class Address>
KernelPtr gather_kernel(Address address) {
  return make_kernel([address](Lowering& lowering) {
    const Place data = dense_input(lowering, 0);
    const Addressing addressing = address(data.shape, dense_input(lowering, 1));
    lowering.emit(
        "gather", 0,
        slice_step(addressing, 1, moving_loop<true>(data.type), data, dense_output(lowering).address));
    return true;
  });
}

bool lower_scatter(Lowering& lowering, const Scatter& op, SliceLoop loop) {
  const Place indices = dense_input(lowering, 1), updates = dense_input(lowering, 2),
              out = dense_output(lowering);
  lowering.copy(lowering.input(0), out);
  if (updates.size() == 0) return true;
  const Addressing addressing = op.axis ? Addressing::of_elements(out.shape, indices, *op.axis)
                                        : Addressing::of_slices(out.shape, indices, 0);
  lowering.emit("scatter", 0, slice_step(addressing, addressing.run(), loop, out, updates.address));
  return true;
}

}  // namespace

KernelPtr compile_gather_scatter(const Node& node, const Context& /*context*/) {
  if (const auto* op = node.op->as<Scatter>()) {
    const SliceLoop loop = scattering_loop(op->reduction, node.output()->fact.type);
    if (loop == nullptr) return nullptr;
    return make_kernel([op, loop](Lowering& lowering) { return lower_scatter(lowering, *op, loop); });
  }
  if (const auto* op = node.op->as<GatherElements>())
    return gather_kernel([op](const Shape& data, const Place& indices) {
      return Addressing::of_elements(data, indices, op->axis);
    });
  if (const auto* op = node.op->as<GatherSlices>())
    return gather_kernel([op](const Shape& data, const Place& indices) {
      return Addressing::of_slices(data, indices, op->batch_axes);
    });
  const auto* op = node.op->as<Gather>();
  if (op == nullptr) return nullptr;
  const std::shared_ptr<const Kernel> view = compile_view(node),
                                      general = gather_kernel([op](const Shape&data, const Place&indices) {
                                        return Addressing::of_axis(data, indices, op->axis);
                                      });
  return make_kernel([view, general](Lowering& lowering) {
    return (view && view->lower(lowering)) || general->lower(lowering);
  });
}

}  // namespace plait::cpu
