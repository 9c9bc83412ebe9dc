// A model's inputs, from the files that --input names or made up at random.
#pragma once

#include <optional>

#include "commands.hpp"
#include "elements.hpp"

namespace plait::cli {

using Feeds = std::vector<NamedTensor>;

/// They point into `feeds`.
std::vector<Input> as_inputs(const Feeds& feeds);

/// Such as "input_ids=1x128 attention_mask=1x128".
std::string format_shapes(const Feeds& feeds);

/// What the inputs give: one sample; or one for each file of a series, which is a folder of images or more
/// files than the model has inputs; or one for each row of a table, if the model takes only one.
class Samples {
 public:
  /// Reads everything but a series, and prints the preprocessing of images. The model must outlive it.
  Samples(const Model& model, const Options& options);

  size_t size() const { return !series_.empty() ? series_.size() : by_row_ ? rows_ : 1; }
  /// The rows of a table in each sample; 0 if there is no table.
  size_t table_rows() const { return by_row_ ? 1 : rows_; }
  /// The sample's file in the series; empty if there is none.
  std::filesystem::path file(size_t index) const { return !series_.empty() ? series_[index].path : ""; }
  /// What sets the names of its results apart from other samples', such as "cat.jpg/".
  std::string prefix(size_t index) const;
  Feeds read(size_t index) const;

 private:
  struct Member {
    std::filesystem::path path;
    std::string label;
    bool must_be_image;
  };

  void add_table(const Options& options, const std::string& name, const std::filesystem::path& path);
  /// `input` is empty if each file names its own.
  void add_series(const std::string& input, const std::vector<std::filesystem::path>& paths);
  /// Prints the steps when an input gets its first image.
  const ImageReader& reader_for(const TensorInfo& input) const;

  const Model& model_;
  Preprocessing preprocessing_;
  mutable std::map<std::string, ImageReader> readers_;
  Feeds shared_, table_;
  size_t rows_ = 0;
  bool by_row_ = false;
  std::string series_input_;
  std::vector<Member> series_;
};

using Shapes = std::map<std::string, std::vector<int64_t>>;

/// The input that takes the tokens, if the model is a decoder with a cache; or else null.
const TensorInfo* decoder_tokens(const Model& model);
/// For such a model, adds the mask and the positions, and the shapes of the tokens and the caches. Unless
/// `shapes` say otherwise, one token follows 127.
void add_decoder_feeds(const Model& model, Shapes& shapes, Feeds& feeds);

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
