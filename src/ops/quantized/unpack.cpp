#include "ops/quantized/unpack.hpp"

#include "base/checkpoint.hpp"
#include "base/rounding.hpp"
#include "ops/support/rules.hpp"

namespace plait {

std::string_view UnpackIntegers::name() const { return "UnpackIntegers"; }

void UnpackIntegers::infer_types(const Inference& node) const {
  require_types(node, 0, {"uint8", {DataType::uint8}});
  node.output().type = is_signed ? DataType::int8 : DataType::uint8;
}

void UnpackIntegers::infer_shapes(const Inference& node) const {
  require_shape(node.input(0), {ceil_div(element_count(shape), 8 / bits)}, "the tensor of packed integers");
  Dims sizes;
  for (const int64_t size : shape) sizes.push_back(size);
  node.output().set_shape(sizes);
}

void UnpackIntegers::compute(const Arguments& node) const {
  const uint8_t* packed = node.input(0).as<uint8_t>();
  auto* out = static_cast<uint8_t*>(node.output().data);
  const int sign = is_signed ? 1 << (bits - 1) : 0;
  Ticker ticker;
  for (int64_t i = 0, count = node.output().size(); i < count; ++i) {
    ticker.tick();
    const int field = packed[i * bits / 8] >> (i * bits % 8) & ((1 << bits) - 1);
    out[i] = static_cast<uint8_t>((field ^ sign) - sign);
  }
}

}  // namespace plait
