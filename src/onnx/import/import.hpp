// From an ONNX file to the IR, in the form of the newest opset.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "function/custom_ops.hpp"
#include "graph/graph.hpp"

namespace plait::onnx {

/// An input or output as the file declares it.
struct Declaration {
  using Size = std::variant<std::monostate, int64_t, std::string>;

  std::string name;
  DataType type = DataType::undefined;
  std::optional<std::vector<Size>> shape;
  ValueKind kind = ValueKind::tensor;
};

class MappedFile;
/// The files of one model, by path.
using Files = std::map<std::string, std::shared_ptr<const MappedFile>>;

/// Copies that no later change to the files can reach.
Files snapshot(const Files& files);

struct ImportOptions {
  /// Names of any tensors in the graph, in place of the model's own outputs. Nodes and inputs that they do
  /// not depend on are left out, supported or not.
  std::optional<std::vector<std::string>> outputs;
  /// Initializers that are also inputs, and that the caller will feed: they become inputs instead of
  /// constants.
  std::vector<std::string> overridden;
  /// Where external data lies; by default, beside the model's file.
  std::optional<std::filesystem::path> data_dir;
  /// The output `logits` keeps only the last index of its second axis.
  bool last_token_only = false;
  /// As in LoadOptions.
  std::map<std::string, int64_t> sizes, denoted_sizes;
  std::map<std::string, Tensor> initializers;
  std::optional<uint64_t> seed;
  /// External data that lies in memory, by its location in normal form.
  Files data;
  /// Files that are open already. Each is read in place of whatever now lies at its path.
  Files files;
  /// These come before plait's own operators. By default, those that are registered now.
  CustomOps operators = custom_ops();
};

struct ImportedModel {
  /// Large constants are borrowed from the files or the caller's bytes, and mostly unaligned. Dropping the
  /// last handle to one returns its pages to the system.
  Graph graph;
  std::vector<Declaration> inputs, outputs;  ///< in the order of the graph's
  std::vector<Declaration> overridable;      ///< initializers that are also inputs, from IR version 4
  std::vector<std::pair<std::string, std::string>> metadata;
  std::string producer, producer_version, graph_name, domain, description, graph_description;
  int64_t model_version = 0, ir_version = 0, opset = 0;
  Files files;  ///< all that were read
  std::vector<std::string> unused_initializers;
};

/// These throw ModelError, UnsupportedError (listing everything that is missing) or LimitError, naming the
/// file; and InputError for a name in the options that the graph lacks.
ImportedModel import_file(const std::filesystem::path& path, const ImportOptions& options = {});
ImportedModel import_bytes(std::span<const std::byte> bytes, const ImportOptions& options = {});

}  // namespace plait::onnx
