// What a kernel works with: the run's team, and scratch memory for each of its members.
#pragma once

#include <cstddef>

#include "engine/team.hpp"

namespace plait {

struct Workforce {
  Team* team;
  std::byte* scratch;
  size_t scratch_stride;

  int64_t size() const { return team->size(); }

  /// Calls `body(index, scratch)` for each index below `count`, as Team::for_each does.
  template <class Body>
  void for_each(int64_t count, const Body& body) const {
    team->for_each(count,
                   [&](int64_t index, unsigned member) { body(index, scratch + member * scratch_stride); });
  }
};

}  // namespace plait
