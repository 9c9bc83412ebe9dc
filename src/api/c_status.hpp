// The border between C++'s exceptions and C's status codes.
#pragma once

#include <plait/status.h>

#include "base/error.hpp"
#include "base/function_ref.hpp"

namespace plait::detail {

/// Calls `body`. What it throws becomes the status, and the thread's `plait_last_error`.
plait_status guarded(FunctionRef<void()> body);

/// Throws InputError if the argument of that name is null.
template <class T>
T* not_null(T* pointer, const char* name) {
  require<InputError>(pointer != nullptr, "the argument '{}' is NULL", name);
  return pointer;
}

}  // namespace plait::detail
