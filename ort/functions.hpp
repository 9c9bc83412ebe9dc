// The functions behind the slots that plait implements. They have onnxruntime's names, and throw.
#pragma once

#include <string_view>

#include "abi.hpp"

namespace plait::ort {

/// In C, a string that ends in a NUL and may not be null.
using Text = std::string_view;
using Names = const char* const*;

// NOLINTBEGIN(bugprone-macro-parentheses)
#define CHECKED(name, parameters) void name parameters;
#define PLAIN(name, Result, parameters) Result name parameters;
// NOLINTEND(bugprone-macro-parentheses)
#define RELEASE(...)
#define IGNORED(...)
#define MISSING(...)
#define ZERO(...)
#define SUB_TABLE(...)
#include "slots.def"

}  // namespace plait::ort
