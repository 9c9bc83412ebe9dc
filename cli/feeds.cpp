#include "feeds.hpp"

#include <algorithm>

#include "array_files.hpp"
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
    expect(is_image(bytes), "it is neither .npy, .npz, .pb, .csv nor an image ({})", image_formats);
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

bool is_table(const fs::path& path) { return has_extension(path, ".csv") || has_extension(path, ".tsv"); }

/// Whether each of these files is a sample of its own, rather than one of a sample's inputs.
bool is_series(const Model& model, const std::vector<fs::path>& unnamed, size_t open_inputs) {
  if (unnamed.size() < 2 || open_inputs == 0) return false;
  if (open_inputs == 1) return true;
  const auto is_archive = [](const fs::path& path) { return has_extension(path, ".npz"); };
  return std::ranges::all_of(unnamed, is_archive) && naming(unnamed[0], [&] {
                                                       return read_sources(model, {"", unnamed[0]});
                                                     }).size() >= open_inputs;
}

}  // namespace

const TensorInfo& input_named(const Model& model, std::string_view name) {
  if (const TensorInfo* input = find_input(model, name)) return *input;
  std::vector<std::string> names;
  for (const TensorInfo& input : model.inputs()) names.push_back("'" + input.name + "'");
  throw InputError(fmt::format("the model has no input '{}'; its inputs are {}", name, join(names, ", ")));
}

std::vector<Input> as_inputs(const Feeds& feeds) {
  std::vector<Input> inputs;
  for (const auto& [name, tensor] : feeds) inputs.push_back({name, tensor});
  return inputs;
}

std::string format_shapes(const Feeds& feeds) {
  std::vector<std::string> items;
  constexpr size_t most = 6;
  for (const auto& [name, tensor] : std::span(feeds).first(std::min(feeds.size(), most)))
    items.push_back(name + "=" + format_shape(tensor.shape()));
  if (feeds.size() > most) items.push_back(fmt::format("and {} more", feeds.size() - most));
  return join(items, " ");
}

Samples::Samples(const Model& model, const Options& options)
    : model_(model), preprocessing_(options.preprocessing) {
  std::vector<Source> files, sources, tables;
  std::vector<fs::path> unnamed;
  for (const std::string& argument : options.inputs) {
    const Source given = split_argument(model, argument);
    (is_table(given.path) ? tables : files).push_back(given);
    if (!is_table(given.path) && given.name.empty()) unnamed.push_back(given.path);
  }
  std::vector<std::string> open;
  for (const TensorInfo& input : model.inputs()) {
    if (named(files, input.name) == nullptr && named(tables, input.name) == nullptr)
      open.push_back(input.name);
  }
  if (is_series(model, unnamed, open.size())) {
    std::erase_if(files, [](const Source& file) { return file.name.empty(); });
    add_series(open.size() == 1 ? open[0] : "", unnamed);
  }
  for (const Source& file : files) {
    for (Source& source : naming(file.path, [&] { return read_sources(model, file); }))
      sources.push_back(std::move(source));
  }
  for (Source& source : sources) {
    const TensorInfo& input = *naming(source.path, [&] { return &match(model, source, sources); });
    if (!source.array && source.image.empty()) {
      add_series(input.name, {source.path});
      continue;
    }
    shared_.push_back({input.name, source.array ? source.array : naming(source.path, [&] {
                         return reader_for(input).read(source.image, source.path);
                       })});
  }
  expect<UsageError>(tables.size() + (series_.empty() ? 0 : 1) <= 1,
                     "only one --input may be a table or a folder");
  expect<UsageError>(!tables.empty() || options.columns.empty(),
                     "--columns needs an --input that is a .csv file");
  for (const Source& table : tables) naming(table.path, [&] { add_table(options, table.name, table.path); });
}

void Samples::add_series(const std::string& input, const std::vector<fs::path>& paths) {
  expect<UsageError>(series_.empty(), "only one --input may be a folder");
  series_input_ = input;
  for (const fs::path& path : paths) {
    naming(path, [&] {
      if (!fs::is_directory(path)) return series_.push_back({path, path, false});
      reader_for(input_named(model_, input));
      for (const fs::path& file : list_folder(path))
        series_.push_back({file, paths.size() == 1 ? file.filename() : file, true});
    });
  }
}

const ImageReader& Samples::reader_for(const TensorInfo& input) const {
  const auto [entry, is_new] = readers_.try_emplace(input.name, input, preprocessing_);
  if (is_new) fmt::print(stderr, "{}: {}\n", input.name, entry->second.describe());
  return entry->second;
}

std::string Samples::prefix(size_t index) const {
  return !series_.empty() ? series_[index].label + "/" : size() > 1 ? fmt::format("{}/", index) : "";
}

void Samples::add_table(const Options& options, const std::string& name, const fs::path& path) {
  std::vector<TensorInfo> inputs;
  std::ranges::copy_if(model_.inputs(), std::back_inserter(inputs), [&](const TensorInfo& input) {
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
  if (series_.empty()) return feeds;
  const Member& member = series_[index];
  const auto image_from = [&](std::string_view bytes) {
    return reader_for(input_named(model_, series_input_)).read(bytes, member.path);
  };
  if (member.must_be_image) {
    feeds.push_back({series_input_, image_from(read_file(member.path))});
    return feeds;
  }
  for (const Source& source : read_sources(model_, {series_input_, member.path}))
    feeds.push_back({source.name, source.array ? source.array : image_from(source.image)});
  return feeds;
}

}  // namespace plait::cli
