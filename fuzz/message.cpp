#include "message.hpp"

#include <algorithm>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

namespace plait::fuzz {
namespace {

using enum Kind;
using Wire = protozero::pbf_wire_type;

struct Rule {
  Kind parent;
  uint32_t number;
  Kind kind;
};

// clang-format off
constexpr Rule schema[] = {
    {model, 1, integer}, {model, 5, integer}, {model, 7, graph}, {model, 8, opset}, {model, 14, entry},
    {model, 25, function}, {opset, 1, text}, {opset, 2, integer}, {entry, 1, text}, {entry, 2, text},
    {graph, 1, node}, {graph, 5, tensor}, {graph, 11, value_info}, {graph, 12, value_info},
    {graph, 15, sparse_tensor},
    {node, 1, name}, {node, 2, name}, {node, 4, text}, {node, 5, attribute}, {node, 7, text},
    {attribute, 1, text}, {attribute, 2, real}, {attribute, 3, integer}, {attribute, 4, text},
    {attribute, 5, tensor}, {attribute, 6, graph}, {attribute, 7, real}, {attribute, 8, integer},
    {attribute, 9, text}, {attribute, 14, type}, {attribute, 21, text}, {attribute, 22, sparse_tensor},
    {tensor, 1, size}, {tensor, 2, element_type}, {tensor, 8, name}, {tensor, 9, data}, {tensor, 13, entry},
    {sparse_tensor, 1, tensor}, {sparse_tensor, 2, tensor}, {sparse_tensor, 3, size},
    {value_info, 1, name}, {value_info, 2, type},
    {type, 1, tensor_type}, {type, 4, container}, {type, 9, container}, {container, 1, type},
    {tensor_type, 1, element_type}, {tensor_type, 2, shape}, {shape, 1, dimension}, {dimension, 1, size},
    {function, 1, text}, {function, 4, name}, {function, 5, name}, {function, 7, node}, {function, 9, opset},
    {function, 10, text}, {function, 11, attribute},
};
// clang-format on

Kind kind_of(Kind parent, uint32_t number) {
  const auto* const rule = std::ranges::find_if(
      schema, [&](const Rule& it) { return it.parent == parent && it.number == number; });
  return rule != std::end(schema) ? rule->kind : other;
}

void parse(std::string_view bytes, Field& message, int depth) {
  constexpr int max_depth = 128;
  try {
    for (protozero::pbf_reader reader(bytes.data(), bytes.size()); depth < max_depth && reader.next();) {
      Field field{reader.tag(), static_cast<uint32_t>(reader.wire_type()),
                  kind_of(message.kind, reader.tag())};
      if (reader.wire_type() == Wire::varint) {
        field.value = reader.get_uint64();
      } else if (reader.wire_type() == Wire::fixed32) {
        field.value = reader.get_fixed32();
      } else if (reader.wire_type() == Wire::fixed64) {
        field.value = reader.get_fixed64();
      } else if (field.is_message()) {
        parse(reader.get_bytes(), field, depth + 1);
      } else {
        field.bytes = reader.get_bytes();
      }
      message.children.push_back(std::move(field));
    }
  } catch (const protozero::exception&) {
    return;
  }
}

}  // namespace

Field* Field::find(uint32_t child) {
  const auto found = std::ranges::find(children, child, &Field::number);
  return found != children.end() ? &*found : nullptr;
}

Field parse_model(std::string_view bytes) {
  Field root;
  parse(bytes, root, 0);
  return root;
}

std::string encode(const Field& message) {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  for (const Field& field : message.children) {
    const auto wire = static_cast<Wire>(field.wire);
    if (wire == Wire::varint) writer.add_uint64(field.number, field.value);
    if (wire == Wire::fixed32) writer.add_fixed32(field.number, static_cast<uint32_t>(field.value));
    if (wire == Wire::fixed64) writer.add_fixed64(field.number, field.value);
    if (wire == Wire::length_delimited)
      writer.add_bytes(field.number, field.is_message() ? encode(field) : field.bytes);
  }
  return bytes;
}

}  // namespace plait::fuzz
