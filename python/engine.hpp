// The native half of plait.engine, of run_async, and of the views of threads, memory and traces.
#pragma once

#include <nanobind/nanobind.h>

#include <atomic>

namespace plait::python {

/// Stops runs from another thread.
struct Flag {
  std::atomic<bool> value = false;
};

void define_engine(nanobind::module_& module);

}  // namespace plait::python
