#include "model_folder.hpp"

#include <algorithm>

#include "json.hpp"
#include "text.hpp"

namespace plait::cli {
namespace {

namespace fs = std::filesystem;

/// transformers.js and sentence-transformers keep the graphs in onnx/.
std::vector<std::string> graphs_in(const fs::path& folder) {
  std::vector<std::string> names;
  for (const char* place : {"", "onnx"}) {
    std::error_code ignored;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder / place, ignored)) {
      const std::string name = entry.path().filename();
      if (is_onnx(name) && !name.starts_with('.')) names.push_back(fs::path(place) / name);
    }
  }
  std::ranges::sort(names);
  return names;
}

/// The file of this name beside the model, or else in its folder. Empty if there is none.
fs::path beside(const fs::path& file, const fs::path& folder, const char* name) {
  for (const fs::path& place : {file.parent_path(), folder}) {
    if (fs::exists(place / name)) return place / name;
  }
  return {};
}

bool classifies(const Json& config) {
  const Json architectures = config.value("architectures", Json());
  return architectures.is_null() ? config.contains("id2label")
                                 : architectures.dump().find("Classification") != std::string::npos;
}

}  // namespace

std::string model_file(const std::string& model, const std::string& file) {
  std::error_code ignored;
  if (!fs::is_directory(model, ignored)) {
    expect<UsageError>(file.empty(), "--file needs a MODEL that is a folder, and '{}' is none", model);
    const bool may_be_hub_id = std::ranges::count(model, '/') == 1 &&
                               std::isalnum(static_cast<unsigned char>(model[0])) != 0 && !is_onnx(model);
    expect<ModelError>(!may_be_hub_id || fs::exists(model, ignored),
                       "{}: no such file or folder. An id on the Hugging Face hub needs the Python package's "
                       "command: pip install 'plait[text]'",
                       model);
    return model;
  }
  const fs::path folder = model;
  for (const char* place : {"", "onnx"}) {
    const fs::path candidate = folder / place / (file.empty() ? "model.onnx" : file);
    if (fs::exists(candidate, ignored)) return candidate;
  }
  const std::vector<std::string> graphs = graphs_in(folder);
  expect<ModelError>(!graphs.empty(),
                     "{}: the folder has no .onnx file. To export a Hugging Face model: optimum-cli export "
                     "onnx --model {} FOLDER",
                     model, model);
  expect<UsageError>(graphs.size() == 1 && file.empty(), "{}: choose one of its models with --file: {}",
                     model, join(graphs, ", "));
  return folder / graphs[0];
}

Options with_folder_settings(Options options) {
  const std::string folder = options.models[0];
  const std::string file = options.models[0] = model_file(folder, std::exchange(options.file, ""));
  if (file == folder) return options;

  std::string model_type;
  if (const fs::path path = beside(file, folder, "config.json"); !path.empty()) {
    naming(path, [&] {
      const Json config = Json::parse(read_file(path));
      model_type = config.value("model_type", "");
      if (!classifies(config)) return;
      if (options.labels.empty() && config.contains("id2label")) options.labels = path;
      if (options.top == 0) options.top = 5;
    });
  }
  // What is wrong with this file matters only if an image comes.
  const fs::path path = beside(file, folder, "preprocessor_config.json");
  try {
    expect(!path.empty(), "{} has no preprocessor_config.json", folder);
    naming(path,
           [&] { options.preprocessing.fill_from(parse_processor_config(read_file(path), model_type)); });
  } catch (const Error& error) {
    if (!options.preprocessing.says_anything()) options.preprocessing.obstacle = error.what();
  }
  return options;
}

}  // namespace plait::cli
