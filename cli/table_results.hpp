// A model's outputs as a CSV table, with a row for each row of its input.
#pragma once

#include <filesystem>
#include <plait/model.hpp>

namespace plait::cli {

class ResultTable {
 public:
  /// Throws InputError unless each output has so many rows, and the columns that it had before.
  void add(const Outputs& outputs, size_t rows);

  const std::string& text() const { return text_; }
  /// Replaces the file only once the new one is whole.
  void write(const std::filesystem::path& path) const;

 private:
  std::string header_, text_;
};

}  // namespace plait::cli
