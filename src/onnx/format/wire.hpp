// Steps through the fields of a protobuf message in place. protozero only asserts that a field has the wire
// type asked for; files come from anywhere, so this checks.
#pragma once

#include <cstdint>
#include <protozero/pbf_reader.hpp>
#include <string_view>

#include "base/error.hpp"

namespace plait::onnx {

/// Throws Invalid for a field of the wrong type, and protozero's exceptions for a broken encoding.
class Fields {
 public:
  explicit Fields(std::string_view message) : reader_(message.data(), message.size()) {}

  /// After this returns true, read the field with one of the calls below, or skip it.
  bool next() { return reader_.next(); }
  uint32_t number() const { return reader_.tag(); }
  void skip() { reader_.skip(); }

  int64_t integer() { return expect(Wire::varint).get_int64(); }
  float real() { return expect(Wire::fixed32).get_float(); }
  /// A string, or a nested message.
  std::string_view bytes() {
    const protozero::data_view view = expect(Wire::length_delimited).get_view();
    return {view.data(), view.size()};
  }

  /// Visits this field's share of a repeated integer, packed or not.
  template <class Visit>
  void each_integer(const Visit& visit) {
    if (reader_.wire_type() != Wire::length_delimited) return visit(integer());
    for (const int64_t value : reader_.get_packed_int64()) visit(value);
  }

  /// This field's share of a repeated float or double, packed or not, as little-endian bytes.
  std::string_view fixed_width(size_t width) {
    if (reader_.wire_type() == Wire::length_delimited) {
      const std::string_view packed = bytes();
      require(packed.size() % width == 0, "a list of {}-byte numbers has {} bytes", width, packed.size());
      return packed;
    }
    const char* const start = expect(width == 4 ? Wire::fixed32 : Wire::fixed64).data().data();
    skip();
    return {start, width};
  }

 private:
  using Wire = protozero::pbf_wire_type;

  protozero::pbf_reader& expect(Wire wire) {
    require(reader_.wire_type() == wire, "protobuf field {} has wire type {}; expected {}", number(),
            static_cast<uint32_t>(reader_.wire_type()), static_cast<uint32_t>(wire));
    return reader_;
  }

  protozero::pbf_reader reader_;
};

}  // namespace plait::onnx
