// Makes a chosen allocation fail, on whichever thread it happens: operator new in all its forms, and plait's
// own calls of posix_memalign and mmap.
#pragma once

#include <cstdint>

#include "base/function_ref.hpp"

namespace plait::test {

/// Whether memory is back for the next allocation, or stays away while the stack unwinds.
enum class Shortage { passing, lasting };

/// Lets `allowed` allocations succeed, and fails the next. Returns false if `body` did not get that far.
bool fail_after(int64_t allowed, Shortage shortage, FunctionRef<void()> body);

/// The blocks from operator new that have not been deleted.
int64_t live_blocks();

}  // namespace plait::test
