#include "onnx/import.hpp"

#include <protozero/exception.hpp>

#include "onnx/build_graph.hpp"
#include "onnx/functions.hpp"

namespace plait::onnx {
namespace {

ImportedModel read_model(std::string_view bytes, const ImportOptions& options, Decoder decoder) {
  ModelProto proto = parse_model(bytes);
  ImportedModel model;
  model.metadata.assign(proto.metadata.begin(), proto.metadata.end());
  model.producer = proto.producer;
  model.producer_version = proto.producer_version;
  model.graph_name = proto.graph.name;
  model.domain = proto.domain;
  model.description = proto.description;
  model.graph_description = proto.graph.description;
  model.model_version = proto.model_version;
  model.ir_version = proto.ir_version;
  model.opset = proto.opsets[""];

  const std::deque<std::string> inlined_names = inline_functions(proto.graph.nodes, proto.functions);
  try {
    build_graph(proto.graph, options, decoder, model);
  } catch (const protozero::exception& error) {
    fail("it is damaged: a tensor or an attribute is not valid protobuf ({})", error.what());
  }
  return model;
}

}  // namespace

ImportedModel import_file(const std::filesystem::path& path, const ImportOptions& options) {
  try {
    const auto file = std::make_shared<MappedFile>(path);
    return read_model(file->bytes(), options,
                      Decoder(file.get(), options.data_dir.value_or(path.parent_path())));
  } catch (const Error&) {
    rethrow_with_context(path.native(), Blame::model);
  }
}

ImportedModel import_bytes(std::span<const std::byte> bytes, const ImportOptions& options) {
  try {
    return read_model({reinterpret_cast<const char*>(bytes.data()), bytes.size()}, options,
                      Decoder(nullptr, options.data_dir));
  } catch (const Error&) {
    rethrow_with_context("the model's bytes", Blame::model);
  }
}

}  // namespace plait::onnx
