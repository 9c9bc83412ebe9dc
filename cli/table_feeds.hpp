// A model's inputs from the columns of a CSV file.
#pragma once

#include <plait/model.hpp>

#include "elements.hpp"

namespace plait::cli {

/// Several inputs each take the column of their name. A single one takes `columns` in that order; or else the
/// column of its name; or else all the columns, if it is that wide. Each result has a row for each record.
/// Errors leave it to the caller to name the file.
std::vector<NamedTensor> read_table(std::string_view bytes, std::span<const TensorInfo> inputs,
                                    const std::vector<std::string>& columns);

}  // namespace plait::cli
