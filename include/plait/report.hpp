// The reports behind `plait inspect`, `plait check` and `plait bench --profile`.
#pragma once

#include <plait/model.hpp>

namespace plait {

enum class Report {
  inspect,  ///< inputs, outputs, operators, fusions, near misses, placement and anything unsupported
  check,    ///< every step of each run against the reference kernels
  profile,  ///< the time that each run spends on specialising and on each step
};

/// Loads the model, makes the runs that the report needs, and returns JSON. The schema is not stable.
PLAIT_API std::string report(Report kind, const std::filesystem::path& path, const LoadOptions& options = {},
                             std::span<const std::vector<Input>> runs = {});

}  // namespace plait
