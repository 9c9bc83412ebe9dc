// DequantizePacked: the block formats of GGUF files, each as the formula for one element of a block.
#include <cmath>

#include "base/checked.hpp"
#include "ops/families.hpp"
#include "ops/math/cast.hpp"
#include "ops/support/elements.hpp"
#include "ops/support/rules.hpp"
#include "tensor/narrow.hpp"

namespace plait {
namespace {

class GgufBlock {
 public:
  explicit GgufBlock(uint8_t* bytes) : bytes_(bytes) {}

  float half(int at) const { return static_cast<float>(read<double>({DataType::float16, {}, bytes_ + at})); }
  float single(int at) const {
    return static_cast<float>(read<double>({DataType::float32, {}, bytes_ + at}));
  }
  int byte(int at) const { return bytes_[at]; }
  int signed_byte(int at) const { return (bytes_[at] ^ 0x80) - 0x80; }

  /// Field i of an array at `at`. A run of `run` bytes holds as many neighbouring fields in its lowest bits,
  /// then the next ones above them, and so on.
  int field(int at, int bits, int run, int i) const {
    const int layers = 8 / bits;
    return bytes_[at + i / (run * layers) * run + i % run] >> (i / run % layers * bits) & ((1 << bits) - 1);
  }

 private:
  uint8_t* bytes_;
};

using B = const GgufBlock&;

float scaled(float scale, int level) { return scale * static_cast<float>(level); }

int five_bits(B b, int at, int i) { return b.field(at + 4, 4, 16, i) | b.field(at, 1, 1, i) << 4; }

int nonlinear(int code) {
  constexpr int levels[] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
  return levels[code];
}

/// Twice the value of a float4_e2m1fn, with one zero.
int twice_float4(int code) { return static_cast<int>(2 * narrow_value(DataType::float4_e2m1fn, code)); }

/// Q4_K and Q5_K: 8 scales and 8 minimums of 6 bits in 12 bytes.
float with_scale_and_minimum(B b, int i, int level) {
  const auto six_bits = [&, part = i / 32](int which) {
    const int first = b.byte(4 + 4 * which + part % 4);
    return part < 4 ? first & 63 : (b.byte(8 + part) >> 4 * which & 15) | first >> 6 << 4;
  };
  return scaled(scaled(b.half(0), six_bits(0)), level) - scaled(b.half(2), six_bits(1));
}

/// Each byte is a fraction of 256, whose digits in base 3 are the levels.
float ternary(B b, int i) {
  const int start = i < 160   ? 0
                    : i < 240 ? 32
                              : 48,
            run = i < 160   ? 32
                  : i < 240 ? 16
                            : 4,
            within = i - 5 * start;
  int fraction = b.byte(start + within % run);
  for (int digit = 0; digit < within / run; ++digit) fraction = fraction * 3 % 256;
  return scaled(b.half(52), fraction * 3 / 256 - 1);
}

float nvidia_float4(B b, int i) {
  const int scale = b.byte(i / 16), exponent = scale >> 3 & 15;
  const int significand = scale == 127 ? 0 : (scale & 7) + (exponent > 0 ? 8 : 0);
  return scaled(std::ldexp(static_cast<float>(significand), std::max(exponent, 1) - 11),
                twice_float4(b.field(4, 4, 8, i)));
}

struct GgufFormat {
  std::string_view name;
  int elements, bytes;
  float (*element)(B b, int i);
};

constexpr GgufFormat gguf_formats[] = {
    {"gguf:q1_0", 128, 18, [](B b, int i) { return scaled(b.half(0), 2 * b.field(2, 1, 1, i) - 1); }},
    {"gguf:q2_0", 64, 18, [](B b, int i) { return scaled(b.half(0), b.field(2, 2, 1, i) - 1); }},
    {"gguf:q4_0", 32, 18, [](B b, int i) { return scaled(b.half(0), b.field(2, 4, 16, i) - 8); }},
    {"gguf:q4_1", 32, 20, [](B b, int i) { return scaled(b.half(0), b.field(4, 4, 16, i)) + b.half(2); }},
    {"gguf:q5_0", 32, 22, [](B b, int i) { return scaled(b.half(0), five_bits(b, 2, i) - 16); }},
    {"gguf:q5_1", 32, 24, [](B b, int i) { return scaled(b.half(0), five_bits(b, 4, i)) + b.half(2); }},
    {"gguf:q8_0", 32, 34, [](B b, int i) { return scaled(b.half(0), b.signed_byte(2 + i)); }},
    {"gguf:q8_1", 32, 36, [](B b, int i) { return scaled(b.half(0), b.signed_byte(4 + i)); }},
    {"gguf:q2_k", 256, 84,
     [](B b, int i) {
       return scaled(scaled(b.half(80), b.byte(i / 16) & 15), b.field(16, 2, 32, i)) -
              scaled(b.half(82), b.byte(i / 16) >> 4);
     }},
    {"gguf:q3_k", 256, 110,
     [](B b, int i) {
       const int scale = (b.field(96, 4, 8, i / 16) | b.field(104, 2, 4, i / 16) << 4) - 32;
       return scaled(scaled(b.half(108), scale), (b.field(32, 2, 32, i) | b.field(0, 1, 32, i) << 2) - 4);
     }},
    {"gguf:q4_k", 256, 144, [](B b, int i) { return with_scale_and_minimum(b, i, b.field(16, 4, 32, i)); }},
    {"gguf:q5_k", 256, 176,
     [](B b, int i) {
       return with_scale_and_minimum(b, i, b.field(48, 4, 32, i) | b.field(16, 1, 32, i) << 4);
     }},
    {"gguf:q6_k", 256, 210,
     [](B b, int i) {
       return scaled(scaled(b.half(208), b.signed_byte(192 + i / 16)),
                     (b.field(0, 4, 64, i) | b.field(128, 2, 32, i) << 4) - 32);
     }},
    {"gguf:q8_k", 256, 292, [](B b, int i) { return scaled(b.single(0), b.signed_byte(4 + i)); }},
    {"gguf:iq4_nl", 32, 18, [](B b, int i) { return scaled(b.half(0), nonlinear(b.field(2, 4, 16, i))); }},
    {"gguf:iq4_xs", 256, 136,
     [](B b, int i) {
       const int scale = (b.field(4, 4, 1, i / 32) | b.field(2, 2, 1, i / 32) << 4) - 32;
       return scaled(scaled(b.half(0), scale), nonlinear(b.field(8, 4, 16, i)));
     }},
    {"gguf:tq1_0", 256, 54, ternary},
    {"gguf:tq2_0", 256, 66, [](B b, int i) { return scaled(b.half(64), b.field(0, 2, 32, i) - 1); }},
    {"gguf:mxfp4", 32, 17,
     [](B b, int i) {
       return scaled(std::ldexp(1.0F, b.byte(0) - 128), twice_float4(b.field(1, 4, 16, i)));
     }},
    {"gguf:nvfp4", 64, 36, nvidia_float4},
};

struct DequantizePacked final : Op {
  std::string_view name() const override { return "DequantizePacked"; }
  Continuity continuity() const override { return Continuity::sensitive; }

  void infer_types(const Inference& node) const override {
    require_types(node, 0, {"uint8", {DataType::uint8}});
    node.output().type = type;
  }

  void infer_shapes(const Inference& node) const override {
    require_shape(node.input(0), {checked_multiply(element_count(shape) / format->elements, format->bytes)},
                  "the input");
    node.output().set_shape(to_dims(shape));
  }

  void compute(const Arguments& node) const override {
    WideBlock<double> values;
    for (int64_t block = 0; block < node.output().size() / format->elements; ++block) {
      const GgufBlock bytes(node.input(0).as<uint8_t>() + block * format->bytes);
      for (int i = 0; i < format->elements; ++i) values[i] = format->element(bytes, i);
      store(node.output(), {block * format->elements, 1, format->elements}, values.data());
    }
  }

  const GgufFormat* format = nullptr;
  Shape shape;
  DataType type = DataType::float32;
};

OpPtr parse_dequantize_packed(Attributes& attributes) {
  DequantizePacked op;
  const auto name = attributes.take_required<std::string>("format");
  op.format = std::ranges::find(gguf_formats, name, &GgufFormat::name);
  require<UnsupportedError>(op.format != std::end(gguf_formats), "the format '{:.40}' is not supported",
                            name);
  op.shape = attributes.take_axes("shape");
  require(!op.shape.empty() && std::ranges::min(op.shape) >= 0 && op.shape.back() % op.format->elements == 0,
          "attribute 'shape' is {}; expected rows of whole blocks of {}", op.shape, op.format->elements);
  op.type = take_type(attributes, "output_dtype", op.type);
  require(is_floating(op.type), "attribute 'output_dtype' is {}; expected a floating-point type", op.type);
  return make_op(op);
}

constexpr OpEntry gguf_entries[] = {{"DequantizePacked", parse_dequantize_packed}};

}  // namespace

extern constinit const OpTable gguf_ops{gguf_entries};

}  // namespace plait
