// Printing what `plait run` has computed.
#pragma once

#include "commands.hpp"

namespace plait::cli {

class ResultPrinter {
 public:
  /// Reads the labels, if there are any.
  explicit ResultPrinter(const Options& options);

  /// `file` names the sample of a folder, and is otherwise empty.
  void print(const Outputs& outputs, const std::string& file) const;

 private:
  std::vector<std::string> labels_;
  size_t top_;
  bool json_;
  bool saved_;  ///< the values go to a file
};

}  // namespace plait::cli
