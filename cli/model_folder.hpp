// A model that is given as a Hugging Face folder.
#pragma once

#include "commands.hpp"

namespace plait::cli {

/// The ONNX file that MODEL stands for: itself, or one in the folder. `file` is what --file names.
std::string model_file(const std::string& model, const std::string& file);

/// Replaces the one model by its file. For a folder, its configuration fills in what the flags have not said.
Options with_folder_settings(Options options);

}  // namespace plait::cli
