// Reading a classifier's output: its most likely classes, with their labels.
#pragma once

#include <plait/model.hpp>

namespace plait::cli {

struct Class {
  size_t row, index;
  std::string label;
  double probability;
};

/// One label a line. A BOM, carriage returns and blank lines at the end are dropped.
std::vector<std::string> parse_labels(std::string_view text);

/// The best `count` of each row of the first output. Scores go through softmax unless they are probabilities
/// already. Without labels, a class is named by its index.
std::vector<Class> top_classes(const Outputs& outputs, size_t count, const std::vector<std::string>& labels);

}  // namespace plait::cli
