#include "onnx/import/import.hpp"

#include <protozero/exception.hpp>

#include "onnx/import/build_graph.hpp"
#include "onnx/import/functions.hpp"
#include "onnx/import/lower_flow.hpp"
#include "onnx/import/overrides.hpp"
#include "onnx/import/upgrade.hpp"

namespace plait::onnx {
namespace {

/// An operator may change its meaning in any opset, and keep its name and attributes.
void require_known(const Opsets& opsets) {
  for (const auto& [domain, newest] : {std::pair<std::string_view, int64_t>{"", newest_opset},
                                       {microsoft_domain, 1},
                                       {ml_domain, 5},
                                       {preview_domain, 1}}) {
    const auto imported = opsets.find(domain);
    if (imported == opsets.end() || imported->second <= newest) continue;
    fail<UnsupportedError>("it imports opset {} of the domain {}, but the newest that plait knows is {}",
                           imported->second, domain.empty() ? "ai.onnx" : domain, newest);
  }
}

ImportedModel read_model(std::string_view bytes, const ImportOptions& options, const MappedFile* file,
                         const std::filesystem::path& path) {
  ModelProto proto = parse_model(bytes);
  require_known(proto.opsets);
  for (const FunctionProto& function : proto.functions) require_known(function.opsets);
  ImportedModel model;
  model.files = options.files;
  Decoder decoder(file, ExternalData(path, options.data_dir, model.files, options.data));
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

  fix_input_sizes(proto.graph, options);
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
    ImportedModel model = read_model(file->bytes(), options, file.get(), path);
    model.files[path.native()] = file;
    return model;
  } catch (const Error&) {
    rethrow_with_context(path.native(), Blame::model);
  }
}

ImportedModel import_bytes(std::span<const std::byte> bytes, const ImportOptions& options) {
  try {
    return read_model({reinterpret_cast<const char*>(bytes.data()), bytes.size()}, options, nullptr, {});
  } catch (const Error&) {
    rethrow_with_context("the model's bytes", Blame::model);
  }
}

}  // namespace plait::onnx
