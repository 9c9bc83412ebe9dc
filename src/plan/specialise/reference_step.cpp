#include "plan/specialise/reference_step.hpp"

#include <cstring>
#include <new>

namespace plait {

void lower_to_reference(const Node& node, Lowering& lowering) {
  struct Argument {
    TensorView view;
    Address address;
  };
  const size_t input_count = node.inputs.size();
  std::vector<Argument> arguments(input_count + node.outputs.size());
  const auto bind = [&](size_t index, const Place& place) {
    arguments[index] = {{place.type, place.shape}, place.address};
  };
  for (size_t i = 0; i < input_count; ++i) {
    if (lowering.has(i)) bind(i, dense_input(lowering, i));
  }
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    bind(input_count + i, dense_output(lowering, i));
  }
  lowering.reserve_scratch(arguments.size() * sizeof(TensorView));
  lowering.emit("reference", 0,
                [op = node.op.get(), input_count, arguments = std::move(arguments)](const Frame& frame) {
                  auto* views = reinterpret_cast<TensorView*>(frame.parallel.scratch);
                  for (size_t i = 0; i < arguments.size(); ++i) {
                    (new (views + i) TensorView(arguments[i].view))->data =
                        frame.at<std::byte>(arguments[i].address);
                  }
                  op->compute({{views, input_count}, {views + input_count, arguments.size() - input_count}});
                });
}

Step copy_dense(const Place& from, const Place& to) {
  return [source = from.address, target = to.address,
          bytes = from.size() * size_of(from.type)](const Frame& frame) {
    std::memcpy(frame.at<std::byte>(target), frame.at<std::byte>(source), bytes);
  };
}

}  // namespace plait
