#include "description.hpp"

#include "memory.hpp"
#include "session.hpp"
#include "status.hpp"
#include "type_info.hpp"

namespace plait::ort {
namespace {

const TensorInfo& item_at(const std::vector<TensorInfo>& infos, size_t index, std::string_view what) {
  expect<ErrorCode::fail>(index < infos.size(), "there is no {} {}; the model has {}", what, index,
                          infos.size());
  return infos[index];
}

}  // namespace

void SessionGetInputCount(const Session& session, size_t& count) { count = session.model.inputs().size(); }

void SessionGetInputName(const Session& session, size_t index, Allocator& allocator, char*& name) {
  name = copy_text(allocator, item_at(session.model.inputs(), index, "input").name).release();
}

void SessionGetInputTypeInfo(const Session& session, size_t index, TypeInfo*& info) {
  info = new TypeInfo(type_info_of(item_at(session.model.inputs(), index, "input")));
}

void SessionGetOutputCount(const Session& session, size_t& count) { count = session.model.outputs().size(); }

void SessionGetOutputName(const Session& session, size_t index, Allocator& allocator, char*& name) {
  name = copy_text(allocator, item_at(session.model.outputs(), index, "output").name).release();
}

void SessionGetOutputTypeInfo(const Session& session, size_t index, TypeInfo*& info) {
  info = new TypeInfo(type_info_of(item_at(session.model.outputs(), index, "output")));
}

void SessionGetOverridableInitializerCount(const Session& session, size_t& count) {
  count = session.model.optional_inputs().size();
}

void SessionGetOverridableInitializerName(const Session& session, size_t index, Allocator& allocator,
                                          char*& name) {
  name = copy_text(allocator, item_at(session.model.optional_inputs(), index, "initializer").name).release();
}

void SessionGetOverridableInitializerTypeInfo(const Session& session, size_t index, TypeInfo*& info) {
  info = new TypeInfo(type_info_of(item_at(session.model.optional_inputs(), index, "initializer")));
}

void SessionGetModelMetadata(const Session& session, Metadata*& metadata) {
  metadata = new Metadata{session.model.info(), session.model.metadata()};
}

void ModelMetadataGetProducerName(const Metadata& metadata, Allocator& allocator, char*& text) {
  text = copy_text(allocator, metadata.info.producer).release();
}

void ModelMetadataGetGraphName(const Metadata& metadata, Allocator& allocator, char*& text) {
  text = copy_text(allocator, metadata.info.graph_name).release();
}

void ModelMetadataGetDomain(const Metadata& metadata, Allocator& allocator, char*& text) {
  text = copy_text(allocator, metadata.info.domain).release();
}

void ModelMetadataGetDescription(const Metadata& metadata, Allocator& allocator, char*& text) {
  text = copy_text(allocator, metadata.info.description).release();
}

void ModelMetadataGetGraphDescription(const Metadata& metadata, Allocator& allocator, char*& text) {
  text = copy_text(allocator, metadata.info.graph_description).release();
}

void ModelMetadataGetVersion(const Metadata& metadata, int64_t& version) { version = metadata.info.version; }

void ModelMetadataLookupCustomMetadataMap(const Metadata& metadata, Allocator& allocator, Text key,
                                          char*& value) {
  const auto found = metadata.custom.find(std::string(key));
  value = found != metadata.custom.end() ? copy_text(allocator, found->second).release() : nullptr;
}

void ModelMetadataGetCustomMetadataMapKeys(const Metadata& metadata, Allocator& allocator, char**& keys,
                                           int64_t& count) {
  std::vector<Allocated<char>> copies;
  copies.reserve(metadata.custom.size());
  for (const auto& entry : metadata.custom) copies.push_back(copy_text(allocator, entry.first));
  keys = allocate<char*>(allocator, copies.size()).release();
  count = 0;
  for (Allocated<char>& copy : copies) keys[count++] = copy.release();
}

}  // namespace plait::ort
