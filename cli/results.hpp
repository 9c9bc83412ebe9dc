// Printing what `plait run` has computed.
#pragma once

#include "classes.hpp"
#include "commands.hpp"
#include "elements.hpp"

namespace plait::cli {

/// The items of a sequence are named such as "y/0", and the keys of a map "y/keys". An optional that holds
/// nothing is left out.
std::vector<NamedTensor> tensors_of(const Outputs& outputs);

class ResultPrinter {
 public:
  /// Reads the labels, if there are any.
  explicit ResultPrinter(const Options& options);

  /// `file` names the sample of a folder, and is otherwise empty.
  void print(const Outputs& outputs, const std::string& file) const;
  /// One line, with or without every value.
  std::string json_text(const Outputs& outputs, const std::string& file, bool with_values) const;

 private:
  std::vector<Class> classes_of(const Outputs& outputs) const;

  Labels labels_;
  size_t top_;
  bool json_;
  bool saved_;  ///< the values go to a file
};

}  // namespace plait::cli
