// Recognises the files that people mistake for an ONNX model.
#pragma once

#include <string_view>

namespace plait::onnx {

/// Throws Invalid, saying what the bytes are, if they are empty or in some other well-known format.
void refuse_other_formats(std::string_view bytes);

/// What Git leaves in place of a large file that it has not fetched.
bool is_lfs_pointer(std::string_view bytes);

}  // namespace plait::onnx
