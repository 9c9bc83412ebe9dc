// Guessing what a mistyped word was meant to be.
#pragma once

#include <string>
#include <vector>

namespace plait::cli {

/// Such as "; did you mean --top?". Empty if none of the known words is close.
std::string suggestion(const std::string& typed, const std::vector<std::string>& known);

}  // namespace plait::cli
