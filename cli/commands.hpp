// The commands, and everything that their flags can say.
#pragma once

#include <plait/plait.hpp>

#include "images/preprocess.hpp"

namespace plait::cli {

struct Options {
  std::vector<std::string> models;  ///< only bench takes more than one
  std::string file;                 ///< within a model that is a folder
  std::vector<std::string> plugins;
  LoadOptions load;
  bool json = false;
  std::string trace;

  std::vector<std::string> inputs;   ///< [NAME=]FILE
  std::vector<std::string> shapes;   ///< [NAME=]1x3x224x224
  std::vector<std::string> columns;  ///< of a table, in the order of the inputs
  Preprocessing preprocessing;

  std::string output, labels;
  size_t top = 0;

  size_t repeat = 0;  ///< 0: as many as suit the model's speed
  size_t clients = 0;
  std::string saved_inputs;  ///< bench then only writes its inputs there
  bool profile = false;
  bool dot = false;
  bool why = false;
};

/// Each returns false for a failure that it has reported, and throws for any other.
bool run(const Options& options);
bool bench(const Options& options);
bool inspect(const Options& options);
bool check(const Options& options);
bool list_devices(const Options& options);

/// `command` is the end of `argv`. Returns an exit status, unless the program takes this process's place.
int ort_run(std::span<char*> command);

}  // namespace plait::cli
