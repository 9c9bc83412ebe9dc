#include "onnx/import/import.hpp"

#include <protozero/exception.hpp>

#include "onnx/import/build_graph.hpp"
#include "onnx/import/functions.hpp"
#include "onnx/import/lower_flow.hpp"

namespace plait::onnx {
namespace {

ImportedModel read_model(std::string_view bytes, const ImportOptions& options, const MappedFile* file,
                         std::optional<std::filesystem::path> data_dir) {
  ModelProto proto = parse_model(bytes);
  ImportedModel model;
  model.files = options.files;
  Decoder decoder(file, std::move(data_dir), model.files);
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
  find_captures(proto.graph.nodes);
  try {
    build_graph(proto.graph, options, decoder, model);
  } catch (const protozero::exception& error) {
    fail("it is damaged: a tensor or an attribute is not valid protobuf ({})", error.what());
  }
  return model;
}

}  // namespace

Files snapshot(const Files& files) {
  Files copies;
  for (const auto& [path, file] : files) {
    if (file) copies[path] = std::make_shared<MappedFile>(std::in_place, file->bytes());
  }
  return copies;
}

ImportedModel import_file(const std::filesystem::path& path, const ImportOptions& options) {
  try {
    const auto given = options.files.find(path.native());
    const auto file = given != options.files.end() ? given->second : std::make_shared<MappedFile>(path);
    ImportedModel model =
        read_model(file->bytes(), options, file.get(), options.data_dir.value_or(path.parent_path()));
    model.files[path.native()] = file;
    return model;
  } catch (const Error&) {
    rethrow_with_context(path.native(), Blame::model);
  }
}

ImportedModel import_bytes(std::span<const std::byte> bytes, const ImportOptions& options) {
  try {
    return read_model({reinterpret_cast<const char*>(bytes.data()), bytes.size()}, options, nullptr,
                      options.data_dir);
  } catch (const Error&) {
    rethrow_with_context("the model's bytes", Blame::model);
  }
}

}  // namespace plait::onnx
