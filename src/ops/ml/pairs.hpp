// From a support vector machine's results for each pair of classes, to one for each class. The input is
// [rows, pairs], in the order (0, 1), (0, 2), ..., (1, 2), ...
#pragma once

#include "graph/op.hpp"

namespace plait {

/// How many pairs each class wins, as int64. A positive decision is for the first of a pair.
OpPtr make_pair_votes(int64_t classes);

/// The probabilities that agree best with those within the pairs, by the second method of Wu, Lin and Weng
/// (2004), with LIBSVM's rule for stopping. A second output is the kernel's workspace.
OpPtr make_pair_coupling(int64_t classes);

}  // namespace plait
