// Counts the calls that reach the heap, from any thread and through any function.
#pragma once

#include <cstddef>

#include "base/function_ref.hpp"

namespace plait::test {

size_t allocations_during(FunctionRef<void()> body);

}  // namespace plait::test
