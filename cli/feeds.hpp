// A model's inputs, from the files that --input names or made up at random.
#pragma once

#include <optional>

#include "commands.hpp"
#include "elements.hpp"

namespace plait::cli {

using Feeds = std::vector<NamedTensor>;

/// Whether its name ends in .csv or .tsv, in any case.
bool is_table(const std::filesystem::path& path);

/// They point into `feeds`.
std::vector<Input> as_inputs(const Feeds& feeds);

/// Such as "input_ids=1x128 attention_mask=1x128".
std::string format_shapes(const Feeds& feeds);

/// What the --input flags give: one sample, or one for each file in a folder of images, or one for each row
/// of a table if the model takes only one.
class Samples {
 public:
  /// Reads everything but a folder's files, and prints the preprocessing of images.
  Samples(const Model& model, const Options& options);

  size_t size() const { return folder_ ? folder_->files.size() : by_row_ ? rows_ : 1; }
  /// The rows of a table in each sample; 0 if there is no table.
  size_t table_rows() const { return by_row_ ? 1 : rows_; }
  /// The sample's file in the folder; empty if there is no folder.
  std::filesystem::path file(size_t index) const { return folder_ ? folder_->files[index] : ""; }
  Feeds read(size_t index) const;

 private:
  struct Folder {
    std::string input;
    ImageReader reader;
    std::vector<std::filesystem::path> files;
  };

  void add_table(const Model& model, const Options& options, const std::string& name,
                 const std::filesystem::path& path);

  Feeds shared_, table_;
  size_t rows_ = 0;
  bool by_row_ = false;
  std::optional<Folder> folder_;
};

/// `given`, and seeded random values for each input that it lacks: normal for floating point, and 0 or 1
/// otherwise, which suits token ids and masks alike. Sizes come from --shape, or from other inputs' sizes of
/// the same name, or from defaults.
Feeds fill_at_random(const Model& model, const Options& options, Feeds given);

/// Random inputs that differ from `feeds` in the last size of each that is not fixed; other `step`s, from 1,
/// give other sizes. Empty if every size is fixed.
Feeds with_other_sizes(const Model& model, const Feeds& feeds, int64_t step);

/// Null if there is none of that name.
template <class Items>
const typename Items::value_type* named(const Items& items, std::string_view name) {
  for (const auto& item : items) {
    if (item.name == name) return &item;
  }
  return nullptr;
}

/// The model's input of that name, optional or not. Throws InputError, with the valid names, if it has none.
const TensorInfo& input_named(const Model& model, std::string_view name);

}  // namespace plait::cli
