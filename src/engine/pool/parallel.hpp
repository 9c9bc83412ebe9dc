// A kernel's parallel-for: the threads of the run's team, each with scratch memory of its own.
#pragma once

#include <cstddef>

#include "engine/pool/team.hpp"

namespace plait {

struct Parallel {
  Team* team;  ///< null for the calling thread alone
  std::byte* scratch;
  size_t scratch_stride;

  /// For a task that calls whole kernels.
  static Parallel alone(std::byte* scratch) { return {nullptr, scratch, 0}; }

  int64_t threads() const { return team != nullptr ? team->size() : 1; }

  /// Calls `body(index, scratch)` for each index below `count`, as Team::for_each does.
  template <class Body>
  void for_each(int64_t count, const Body& body) const {
    if (team == nullptr) {
      for (int64_t index = 0; index < count; ++index) {
        if (index > 0) checkpoint_now();
        body(index, scratch);
      }
      return;
    }
    team->for_each(count,
                   [&](int64_t index, unsigned member) { body(index, scratch + member * scratch_stride); });
  }
};

}  // namespace plait
