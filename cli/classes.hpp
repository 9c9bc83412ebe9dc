// Reading a classifier's output: its most likely classes, with their labels.
#pragma once

#include <plait/model.hpp>

namespace plait::cli {

struct Class {
  size_t row, index;
  std::string label;
  double probability;
};

struct Labels {
  std::vector<std::string> names;
  bool are_independent = false;  ///< several may apply at once, so each score goes through a sigmoid
};

/// One label a line, where a BOM, carriage returns and blank lines at the end are dropped. Or JSON: a Hugging
/// Face config.json, an object from index to name, or a list.
Labels parse_labels(std::string_view text);

/// The best `count` of each row of the first output. Scores go through softmax unless they are probabilities
/// already. Without labels, a class is named by its index.
std::vector<Class> top_classes(const Outputs& outputs, size_t count, const Labels& labels);

}  // namespace plait::cli
