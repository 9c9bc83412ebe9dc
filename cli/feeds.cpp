#include "feeds.hpp"

#include <strings.h>

#include <algorithm>

#include "array_files.hpp"
#include "image.hpp"
#include "table_feeds.hpp"
#include "text.hpp"

namespace plait::cli {
namespace {

namespace fs = std::filesystem;

// One array, image or folder of images, before it is matched to an input.
struct Source {
  std::string name;  // empty: the next input that nothing else feeds
  fs::path path;
  Tensor array;
  std::string image;
};

const TensorInfo* find_input(const Model& model, std::string_view name) {
  const TensorInfo* required = named(model.inputs(), name);
  return required != nullptr ? required : named(model.optional_inputs(), name);
}

// Both a name and a path may contain '='.
Source split_argument(const Model& model, const std::string& argument) {
  for (size_t at = 0; (at = argument.find('=', at)) != std::string::npos; ++at) {
    if (find_input(model, argument.substr(0, at))) return {argument.substr(0, at), argument.substr(at + 1)};
  }
  std::error_code ignored;
  const size_t first = argument.find('=');
  if (first == std::string::npos || fs::exists(argument, ignored)) return {"", argument};
  return {input_named(model, argument.substr(0, first)).name, argument.substr(first + 1)};
}

std::vector<Source> read_sources(const Model& model, Source source) {
  if (fs::is_directory(source.path)) return {source};
  std::string bytes = read_file(source.path);
  expect(!bytes.empty(), "the file is empty");
  std::vector<NamedTensor> arrays;
  if (bytes.starts_with(npy_magic)) {
    arrays = {{"", parse_npy(bytes)}};
  } else if (bytes.starts_with("PK")) {
    arrays = parse_npz(bytes);
  } else if (source.path.extension() == ".pb") {
    arrays = {parse_pb(bytes)};
  } else {
    expect(is_image(bytes), "it is neither .npy, .npz, .pb, .csv nor an image (JPEG, PNG, BMP, GIF, PNM)");
    source.image = std::move(bytes);
    return {std::move(source)};
  }

  if (!source.name.empty()) {
    const NamedTensor* chosen = arrays.size() == 1 ? arrays.data() : named(arrays, source.name);
    expect(chosen != nullptr, "none of its {} arrays is named '{}'", arrays.size(), source.name);
    return {{source.name, source.path, chosen->tensor}};
  }
  // The name of a lone array, such as numpy's "arr_0", need not be an input's.
  if (arrays.size() == 1 && find_input(model, arrays[0].name) == nullptr) arrays[0].name.clear();
  std::vector<Source> sources(arrays.size());
  for (size_t i = 0; i < arrays.size(); ++i) sources[i] = {arrays[i].name, source.path, arrays[i].tensor};
  return sources;
}

const TensorInfo& match(const Model& model, Source& source, const std::vector<Source>& all) {
  for (const TensorInfo& input : model.inputs()) {
    if (source.name.empty() && named(all, input.name) == nullptr) source.name = input.name;
  }
  expect(!source.name.empty(), "it is one --input too many: the model takes {}", model.inputs().size());
  return input_named(model, source.name);
}

std::vector<fs::path> list_folder(const fs::path& folder) {
  std::vector<fs::path> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    std::error_code ignored;
    const bool hidden = entry.path().filename().string().starts_with('.');
    if (!hidden && !entry.is_directory(ignored)) files.push_back(entry.path());
  }
  expect(!files.empty(), "the folder has no files");
  std::sort(files.begin(), files.end());
  return files;
}

}  // namespace

const TensorInfo& input_named(const Model& model, std::string_view name) {
  if (const TensorInfo* input = find_input(model, name)) return *input;
  std::vector<std::string> names;
  for (const TensorInfo& input : model.inputs()) names.push_back("'" + input.name + "'");
  throw InputError(fmt::format("the model has no input '{}'; its inputs are {}", name, join(names, ", ")));
}

bool is_table(const fs::path& path) {
  const std::string suffix = path.extension();
  return strcasecmp(suffix.c_str(), ".csv") == 0 || strcasecmp(suffix.c_str(), ".tsv") == 0;
}

std::vector<Input> as_inputs(const Feeds& feeds) {
  std::vector<Input> inputs;
  for (const auto& [name, tensor] : feeds) inputs.push_back({name, tensor});
  return inputs;
}

std::string format_shapes(const Feeds& feeds) {
  std::vector<std::string> items;
  for (const auto& [name, tensor] : feeds) items.push_back(name + "=" + format_shape(tensor.shape()));
  return join(items, " ");
}

Samples::Samples(const Model& model, const Options& options) {
  std::vector<Source> sources, tables;
  for (const std::string& argument : options.inputs) {
    const Source given = split_argument(model, argument);
    if (is_table(given.path)) {
      tables.push_back(given);
      continue;
    }
    for (Source& source : naming(given.path, [&] { return read_sources(model, given); })) {
      sources.push_back(std::move(source));
    }
  }
  for (Source& source : sources) {
    naming(source.path, [&] {
      const TensorInfo& input = match(model, source, sources);
      if (source.array) return shared_.push_back({input.name, source.array});
      const ImageReader reader(input, options.preprocessing);
      fmt::print(stderr, "{}: {}\n", input.name, reader.describe());
      if (!source.image.empty()) return shared_.push_back({input.name, reader.read(source.image)});
      expect<UsageError>(!folder_, "only one --input may be a folder");
      folder_ = {input.name, reader, list_folder(source.path)};
    });
  }
  expect<UsageError>(tables.size() + (folder_ ? 1 : 0) <= 1, "only one --input may be a table or a folder");
  expect<UsageError>(!tables.empty() || options.columns.empty(),
                     "--columns needs an --input that is a .csv file");
  for (const Source& table : tables)
    naming(table.path, [&] { add_table(model, options, table.name, table.path); });
}

void Samples::add_table(const Model& model, const Options& options, const std::string& name,
                        const fs::path& path) {
  std::vector<TensorInfo> inputs;
  std::ranges::copy_if(model.inputs(), std::back_inserter(inputs), [&](const TensorInfo& input) {
    return name.empty() ? named(shared_, input.name) == nullptr : input.name == name;
  });
  table_ = read_table(read_file(path), inputs, options.columns);
  rows_ = table_[0].tensor.shape()[0];
  by_row_ = std::ranges::any_of(
      inputs, [](const TensorInfo& input) { return input.shape && input.shape->front() == Dimension(1); });
}

Feeds Samples::read(size_t index) const {
  Feeds feeds = shared_;
  for (const auto& [name, all] : table_) {
    std::vector<int64_t> shape(all.shape().begin(), all.shape().end());
    shape[0] = static_cast<int64_t>(table_rows());
    feeds.push_back({name, Tensor::borrow(all.type(), shape,
                                          static_cast<char*>(all.data()) + index * (all.bytes() / rows_))});
  }
  if (folder_) feeds.push_back({folder_->input, folder_->reader.read(read_file(file(index)))});
  return feeds;
}

}  // namespace plait::cli
