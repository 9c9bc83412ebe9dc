// AttributeProto: one field says which of the others holds the value.
#include <algorithm>

#include "onnx/format/decoder.hpp"
#include "onnx/format/wire.hpp"
#include "onnx/import/lower_flow.hpp"

namespace plait::onnx {
namespace {

// No operator has a tenth as many, and each is looked up by a linear search.
constexpr size_t max_attributes = 256;

/// The fields that hold a value, by their numbers.
enum class Holder : uint32_t {
  none = 0,
  real = 2,
  integer = 3,
  string = 4,
  tensor = 5,
  graph = 6,
  reals = 7,
  integers = 8,
  strings = 9,
  tensors = 10,
  graphs = 11,
  type = 14,
  types = 15,
  sparse_tensor = 22,
  sparse_tensors = 23,
};

/// Indexed by AttributeType.
constexpr Holder holders[] = {Holder::none,           Holder::real,    Holder::integer, Holder::string,
                              Holder::tensor,         Holder::graph,   Holder::reals,   Holder::integers,
                              Holder::strings,        Holder::tensors, Holder::graphs,  Holder::sparse_tensor,
                              Holder::sparse_tensors, Holder::type,    Holder::types};

/// The oldest files state no type; then the field that is present decides.
Holder find_holder(std::string_view message) {
  constexpr uint32_t type_field = 20;
  Holder present = Holder::none;
  for (Fields field(message); field.next();) {
    if (field.number() == type_field) {
      const auto type = static_cast<size_t>(field.integer());
      require(type < std::size(holders), "its type {} is unknown", type);
      if (type != 0) return holders[type];
    } else {
      const auto holder = static_cast<Holder>(field.number());
      if (std::find(std::begin(holders), std::end(holders), holder) != std::end(holders)) present = holder;
      field.skip();
    }
  }
  return present;
}

/// Starts from T's zero, which writers may leave out, and lets `read` apply each occurrence of the field.
template <class T, class Read>
T collect(std::string_view message, Holder holder, const Read& read) {
  T value{};
  for (Fields field(message); field.next();) {
    if (field.number() == static_cast<uint32_t>(holder)) {
      read(field, value);
    } else {
      field.skip();
    }
  }
  return value;
}

void append_reals(Fields& field, std::vector<float>& values) {
  const std::string_view bytes = field.fixed_width(sizeof(float));
  const size_t start = values.size();
  values.resize(start + bytes.size() / sizeof(float));
  bytes.copy(reinterpret_cast<char*>(values.data() + start), bytes.size());
}

}  // namespace

Attribute Decoder::attribute(std::string_view message) {
  const Holder holder = find_holder(message);
  const auto bytes = [&] {
    return collect<std::string_view>(message, holder,
                                     [](Fields& field, auto& value) { value = field.bytes(); });
  };
  switch (holder) {
    case Holder::real:
      return collect<float>(message, holder, [](Fields& field, float& value) { value = field.real(); });
    case Holder::integer:
      return collect<int64_t>(message, holder,
                              [](Fields& field, int64_t& value) { value = field.integer(); });
    case Holder::string:
      return std::string(bytes());
    case Holder::tensor:
      return tensor(bytes());
    case Holder::sparse_tensor:
      return sparse_tensor(bytes());
    case Holder::reals:
      return collect<std::vector<float>>(message, holder, append_reals);
    case Holder::integers:
      return collect<std::vector<int64_t>>(message, holder, [](Fields& field, auto& values) {
        field.each_integer([&](int64_t value) { values.push_back(value); });
      });
    case Holder::strings:
      return collect<std::vector<std::string>>(
          message, holder, [](Fields& field, auto& values) { values.emplace_back(field.bytes()); });
    case Holder::none:
      fail("it has neither a type nor a value");
    default:
      fail<UnsupportedError>("attributes that hold graphs, types or lists of tensors are not supported");
  }
}

Attributes Decoder::attributes(const NodeProto& node) {
  require<LimitError>(node.attributes.size() <= max_attributes, "it has {} attributes; the limit is {}",
                      node.attributes.size(), max_attributes);
  Attributes result;
  for (const AttributeProto& proto : node.attributes) {
    if (proto.name.starts_with("__")) continue;  // a tool's private note, which ONNX's checker allows
    try {
      require(!result.has(proto.name), "it is given twice");
      require(proto.reference.empty(), "it refers to '{}' outside a function", proto.reference);
      if (is_structural(node, proto)) continue;
      Attribute value = attribute(proto.message);
      // An operator keeps its attributes, and must outlive the file. Constant's become values instead.
      if (auto* held = std::get_if<Tensor>(&value); held != nullptr && node.op_type != "Constant") {
        *held = owned(*held);
      }
      result.set(std::string(proto.name), std::move(value));
    } catch (const Error&) {
      rethrow_with_context(fmt::format("attribute '{}'", proto.name), Blame::model);
    }
  }
  return result;
}

}  // namespace plait::onnx
