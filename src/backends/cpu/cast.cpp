#include "backends/cpu/cast.hpp"

#include "kernels/loops.hpp"
#include "kernels/rows/half.hpp"
#include "ops/math/cast.hpp"

namespace plait::cpu {
namespace {

bool lower_cast(Lowering& lowering, kernels::Half format, bool widens) {
  const Order order = lowering.input(0).order();
  const Place in = lowering.input(0, order, Spacing::dense);
  const Place out = lowering.output(0, order, Spacing::dense);
  lowering.emit(
      "cast", 0, [format, widens, from = in.address, to = out.address, size = in.size()](const Frame& frame) {
        kernels::for_runs(frame.parallel, size, 1, [&](int64_t first, int64_t count, std::byte*) {
          if (widens)
            return kernels::widen(format, frame.at<uint16_t>(from) + first, frame.at(to) + first, count);
          kernels::narrow(format, frame.at(from) + first, frame.at<uint16_t>(to) + first, count);
        });
      });
  return true;
}

}  // namespace

KernelPtr compile_cast(const Node& node) {
  if (node.op->as<Cast>() == nullptr) return nullptr;
  const DataType from = node.input(0)->fact.type, to = node.output()->fact.type;
  const bool widens = to == DataType::float32;
  const DataType half = widens ? from : to;
  if (!is_half(half) || (widens ? to : from) != DataType::float32) return nullptr;
  const auto format = half == DataType::float16 ? kernels::Half::float16 : kernels::Half::bfloat16;
  return make_kernel([format, widens](Lowering& lowering) { return lower_cast(lowering, format, widens); });
}

}  // namespace plait::cpu
