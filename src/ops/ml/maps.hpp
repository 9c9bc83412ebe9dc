// Making maps and taking them apart.
#pragma once

#include "graph/op.hpp"

namespace plait {

/// From rows of scores, a map for each that has these keys.
OpPtr make_zip_map(Tensor keys);

/// From a map, the list of its keys and that of its values. Integer keys come in rising order.
OpPtr make_map_entries();

}  // namespace plait
