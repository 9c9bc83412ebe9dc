// The numbers in each switch are the field numbers of onnx.proto.
#include "onnx/format/proto.hpp"

#include <limits>
#include <utility>

#include "onnx/format/file_kind.hpp"
#include "onnx/format/wire.hpp"
#include "onnx/import/functions.hpp"
#include "ops/control/flow.hpp"

namespace plait::onnx {
namespace {

// Protobuf stops at 2 GiB, but some writers go on; protozero reads lengths of 32 bits.
constexpr size_t max_message_bytes = std::numeric_limits<uint32_t>::max();

std::string_view canonical_domain(std::string_view domain) { return domain == "ai.onnx" ? "" : domain; }

/// The string or message with this field number; empty if there is none.
std::string_view find_field(std::string_view message, uint32_t number) {
  std::string_view found;
  for (Fields field(message); field.next();) {
    if (field.number() == number) {
      found = field.bytes();
    } else {
      field.skip();
    }
  }
  return found;
}

void add_opset(Opsets& opsets, std::string_view message) {
  std::string_view domain;
  int64_t version = 0;
  for (Fields field(message); field.next();) {
    switch (field.number()) {
      case 1:
        domain = canonical_domain(field.bytes());
        break;
      case 2:
        version = field.integer();
        break;
      default:
        field.skip();
    }
  }
  // Of repeated imports, the specification binds nodes to the highest.
  opsets[domain] = std::max(opsets[domain], version);
}

GraphProto parse_graph(std::string_view message, size_t nesting);

/// `nesting` counts the bodies around it.
AttributeProto parse_attribute(std::string_view message, size_t nesting) {
  AttributeProto attribute{
      .name = find_field(message, 1), .reference = find_field(message, 21), .message = message};
  const std::string_view graph = find_field(message, 6);
  attribute.own_bytes =
      message.size() - graph.size() - find_field(message, 5).size() - find_field(message, 22).size();
  if (!graph.empty()) {
    require<LimitError>(nesting < max_nesting, "its subgraphs are nested more than {} deep", max_nesting);
    attribute.graph = std::make_shared<GraphProto>(parse_graph(graph, nesting + 1));
  }
  return attribute;
}

void add_node(std::vector<NodeProto>& nodes, std::string_view message, size_t nesting) {
  require<LimitError>(nodes.size() < max_nodes, "the graph has more than {} nodes", max_nodes);
  NodeProto& node = nodes.emplace_back();
  for (Fields field(message); field.next();) {
    switch (field.number()) {
      case 1:
        node.inputs.push_back(field.bytes());
        break;
      case 2:
        node.outputs.push_back(field.bytes());
        break;
      case 3:
        node.name = field.bytes();
        break;
      case 4:
        node.op_type = field.bytes();
        break;
      case 5:
        node.attributes.push_back(parse_attribute(field.bytes(), nesting));
        break;
      case 7:
        node.domain = canonical_domain(field.bytes());
        break;
      case 8:
        node.overload = field.bytes();
        break;
      default:
        field.skip();
    }
  }
  if (node.name.empty()) node.name = fmt::format("{}_{}", node.op_type, nodes.size() - 1);
}

Declaration::Size parse_size(std::string_view message) {
  Declaration::Size size;
  for (Fields field(message); field.next();) {
    if (field.number() == 1) {
      // Exporters write -1 for a size that may vary.
      if (const int64_t value = field.integer(); value >= 0) size = value;
    } else if (field.number() == 2) {
      if (const std::string_view name = field.bytes(); !name.empty()) size = std::string(name);
    } else {
      field.skip();
    }
  }
  return size;
}

void parse_tensor_type(std::string_view message, ValueInfoProto& info) {
  Declaration& declaration = info.declaration;
  for (Fields field(message); field.next();) {
    if (field.number() == 1) {
      declaration.type = static_cast<DataType>(field.integer());
    } else if (field.number() == 2) {
      auto& shape = declaration.shape.emplace();
      info.denotations.clear();
      for (Fields axis(field.bytes()); axis.next();) {
        if (axis.number() == 1) {
          const std::string_view size = axis.bytes();
          shape.push_back(parse_size(size));
          info.denotations.push_back(find_field(size, 3));
        } else {
          axis.skip();
        }
      }
    } else {
      field.skip();
    }
  }
}

/// Its keys are integers or strings, and its values single elements.
void parse_map_type(std::string_view message, ValueInfoProto& info) {
  Declaration& declaration = info.declaration;
  bool has_strings = false;
  for (Fields field(message); field.next();) {
    if (field.number() == 1) {
      has_strings = static_cast<DataType>(field.integer()) == DataType::string;
    } else {
      field.skip();
    }
  }
  const std::string_view values = find_field(find_field(message, 2), 1);
  if (values.empty()) info.container = "a map of containers";
  if (is_optional(declaration.kind)) info.container = "an optional map";
  parse_tensor_type(values, info);
  declaration.shape.reset();
  using enum ValueKind;
  declaration.kind = declaration.kind == tensor ? (has_strings ? string_map : integer_map)
                                                : (has_strings ? string_maps : integer_maps);
}

/// A tensor or a map, perhaps in a sequence, perhaps in an optional.
void parse_type(std::string_view message, ValueInfoProto& info) {
  ValueKind& kind = info.declaration.kind;
  for (Fields field(message); field.next();) {
    switch (field.number()) {
      case 1:
        parse_tensor_type(field.bytes(), info);
        continue;
      case 4:
        if (!is_sequence(kind)) {
          kind = is_optional(kind) ? ValueKind::optional_sequence : ValueKind::sequence;
          return parse_type(find_field(field.bytes(), 1), info);
        }
        info.container = "a sequence of sequences";
        break;
      case 5:
        return parse_map_type(field.bytes(), info);
      case 8:
        info.container = "a sparse tensor";
        break;
      case 9:
        if (kind == ValueKind::tensor) {
          kind = ValueKind::optional_tensor;
          return parse_type(find_field(field.bytes(), 1), info);
        }
        info.container = "a container of optionals";
        break;
      default:
        break;
    }
    field.skip();
  }
}

ValueInfoProto parse_value_info(std::string_view message) {
  ValueInfoProto info;
  info.declaration.name = find_field(message, 1);
  parse_type(find_field(message, 2), info);
  return info;
}

InitializerProto parse_initializer(std::string_view message, bool sparse) {
  return {find_field(sparse ? find_field(message, 1) : message, 8), message, sparse};
}

GraphProto parse_graph(std::string_view message, size_t nesting) {
  GraphProto graph;
  for (Fields field(message); field.next();) {
    switch (field.number()) {
      case 1:
        add_node(graph.nodes, field.bytes(), nesting);
        break;
      case 2:
        graph.name = field.bytes();
        break;
      case 5:
        graph.initializers.push_back(parse_initializer(field.bytes(), false));
        break;
      case 10:
        graph.description = field.bytes();
        break;
      case 11:
        graph.inputs.push_back(parse_value_info(field.bytes()));
        break;
      case 12:
        graph.outputs.push_back(parse_value_info(field.bytes()));
        break;
      case 15:
        graph.initializers.push_back(parse_initializer(field.bytes(), true));
        break;
      default:
        field.skip();
    }
  }
  return graph;
}

FunctionProto parse_function(std::string_view message) {
  FunctionProto function;
  for (Fields field(message); field.next();) {
    switch (field.number()) {
      case 1:
        function.name = field.bytes();
        break;
      case 4:
        function.inputs.push_back(field.bytes());
        break;
      case 5:
        function.outputs.push_back(field.bytes());
        break;
      case 7:
        add_node(function.nodes, field.bytes(), 0);
        break;
      case 9:
        add_opset(function.opsets, field.bytes());
        break;
      case 10:
        function.domain = canonical_domain(field.bytes());
        break;
      case 11:
        function.defaults.push_back(parse_attribute(field.bytes(), 0));
        break;
      case 13:
        function.overload = field.bytes();
        break;
      default:
        field.skip();
    }
  }
  return function;
}

ModelProto parse_fields(std::string_view bytes) {
  ModelProto model;
  for (Fields field(bytes); field.next();) {
    switch (field.number()) {
      case 1:
        model.ir_version = field.integer();
        break;
      case 2:
        model.producer = field.bytes();
        break;
      case 3:
        model.producer_version = field.bytes();
        break;
      case 4:
        model.domain = field.bytes();
        break;
      case 5:
        model.model_version = field.integer();
        break;
      case 6:
        model.description = field.bytes();
        break;
      case 7:
        model.graph = parse_graph(field.bytes(), 0);
        model.has_graph = true;
        break;
      case 8:
        add_opset(model.opsets, field.bytes());
        break;
      case 14:
        model.metadata.push_back(parse_entry(field.bytes()));
        break;
      case 25:
        model.functions.push_back(parse_function(field.bytes()));
        break;
      default:
        field.skip();
    }
  }
  return model;
}

void bind_opsets(std::vector<NodeProto>& nodes, const Opsets& opsets) {
  for (NodeProto& node : nodes) {
    if (const auto found = opsets.find(node.domain); found != opsets.end()) node.opset = found->second;
    for (const AttributeProto& attribute : node.attributes) {
      if (attribute.graph) bind_opsets(attribute.graph->nodes, opsets);
    }
  }
}

}  // namespace

std::pair<std::string_view, std::string_view> parse_entry(std::string_view message) {
  return {find_field(message, 1), find_field(message, 2)};
}

ValueInfoProto parse_type_attribute(std::string_view message) {
  ValueInfoProto info;
  parse_type(find_field(message, 14), info);
  return info;
}

void require_supported(const ValueInfoProto& value) {
  const DataType type = value.declaration.type;
  require<UnsupportedError>(value.container.empty(), "{} is not supported", value.container);
  const ValueKind kind = value.declaration.kind;
  require<UnsupportedError>(!is_sequence(kind) || key_type(kind) == DataType::undefined,
                            "only an output may be a sequence of maps");
  require(type != DataType::undefined, "it has no element type");
  require<UnsupportedError>(size_of(type) != 0, "tensors of type {} are not supported", type);
}

ModelProto parse_model(std::string_view bytes) {
  refuse_other_formats(bytes);
  require<LimitError>(bytes.size() <= max_message_bytes,
                      "it has {} bytes; the limit is {}, so save the weights as external data", bytes.size(),
                      max_message_bytes);
  // Writers put fields in the order of their numbers, so a model starts with the tag of its IR version.
  const bool starts_as_model = bytes.front() == '\x08';
  const std::string_view verdict =
      starts_as_model ? "it is damaged, or not an ONNX model" : "it is not an ONNX model";
  ModelProto model;
  try {
    model = parse_fields(bytes);
  } catch (const protozero::end_of_buffer_exception&) {
    require(!starts_as_model, "it is truncated: its {} bytes end in the middle of a field", bytes.size());
    fail("{}: it is not valid protobuf", verdict);
  } catch (const protozero::exception& error) {
    fail("{}: it is not valid protobuf ({})", verdict, error.what());
  } catch (const Invalid& error) {
    fail("{}: {}", verdict, error.what());
  }
  require(model.has_graph, "it has no graph: it is truncated, or not an ONNX model");

  // Imports came with IR version 3.
  if (model.opsets.empty() && model.ir_version < 3) model.opsets[""] = 1;
  require(!model.opsets.empty(), "it imports no opset: it is truncated, or was written wrongly");
  bind_opsets(model.graph.nodes, model.opsets);
  for (FunctionProto& function : model.functions) {
    for (const Opsets* opsets : {&model.opsets, &function.opsets}) {
      bind_opsets(function.nodes, *opsets);
      for (const AttributeProto& attribute : function.defaults) {
        if (attribute.graph) bind_opsets(attribute.graph->nodes, *opsets);
      }
    }
  }
  return model;
}

}  // namespace plait::onnx
