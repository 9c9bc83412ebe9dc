#include "plan/run/idle_memory.hpp"

#include <algorithm>
#include <chrono>
#include <mutex>
#include <optional>
#include <vector>

#include "base/coarse_clock.hpp"
#include "base/error.hpp"
#include "base/fork.hpp"
#include "base/leaf_mutex.hpp"
#include "base/recycling.hpp"
#include "engine/pool/worker_thread.hpp"

namespace plait {
namespace {

using std::chrono::steady_clock;

/// The arenas that were used last stay up to this total, which covers most networks at batch 1.
constexpr size_t kept_bytes = size_t{32} << 20;
/// Malloc keeps smaller blocks by itself.
constexpr size_t large_outputs = size_t{2} << 20;
constexpr std::chrono::milliseconds idle_lifetime{2000}, sweep_interval{250};

struct IdleArena {
  Memory memory;
  const void* user;
  steady_clock::time_point since;
};

struct IdleArenas {
  Memory remove(size_t index) {
    Memory memory = std::move(arenas[index].memory);
    arenas.erase(arenas.begin() + index);
    bytes -= memory.size();
    return memory;
  }

  std::vector<IdleArena> arenas;  // oldest first
  size_t bytes = 0;
  steady_clock::time_point outputs_wanted_until;
  /// Of the process in which the sweeper runs, since a forked child has none.
  std::optional<unsigned> swept_generation;
};

LeafMutex idle_mutex;  // guards idle_arenas()

/// Never destroyed, since threads may run during exit.
IdleArenas& idle_arenas() {
  static constinit IdleArenas* idle = nullptr;
  return *(idle != nullptr ? idle : idle = new IdleArenas());
}

/// Frees, outside the lock, each arena that `choose` points to, until it points past the last.
template <class Choose>
void free_chosen(const Choose& choose) {
  while (true) {
    Memory doomed;
    const std::lock_guard lock(idle_mutex);
    IdleArenas& idle = idle_arenas();
    const size_t index = choose(idle);
    if (index >= idle.arenas.size()) return;
    doomed = idle.remove(index);
  }
}

void sweep_until_few_are_left() {
  for (bool is_over = false; !is_over;) {
    std::this_thread::sleep_for(sweep_interval);
    free_chosen([&](IdleArenas& idle) {
      const auto now = coarse_now();
      is_over = idle.bytes <= kept_bytes && now > idle.outputs_wanted_until;
      if (is_over) idle.swept_generation.reset();
      return idle.bytes <= kept_bytes || now - idle.arenas[0].since < idle_lifetime ? SIZE_MAX : 0;
    });
    sweep_spare_outputs(is_over ? 0 : idle_lifetime / sweep_interval);
  }
}

/// Starts the sweeper if `is_needed` says so, under the lock, and there is none. False if that fails.
template <class Test>
bool have_sweeper_if(const Test& is_needed) noexcept {
  bool is_starting = false;
  try {
    {
      const std::lock_guard lock(idle_mutex);
      IdleArenas& idle = idle_arenas();
      is_starting =
          is_needed(idle) && std::exchange(idle.swept_generation, fork_generation()) != fork_generation();
    }
    if (is_starting) start_worker_thread("memory", Signals::blocked, sweep_until_few_are_left).detach();
    return true;
  } catch (const std::exception&) {
    const std::lock_guard lock(idle_mutex);
    if (is_starting) idle_arenas().swept_generation.reset();
    return false;
  }
}

}  // namespace

Memory take_host_arena(size_t bytes) {
  Memory arena;
  {
    const std::lock_guard lock(idle_mutex);
    IdleArenas& idle = idle_arenas();
    // The newest that fits, or else the newest that is too small, which is then replaced. A small run leaves
    // a much larger one alone, or it would never be idle.
    size_t chosen = SIZE_MAX;
    for (size_t index = idle.arenas.size(); index-- > 0;) {
      const Memory& memory = idle.arenas[index].memory;
      if (memory.size() > kept_bytes && memory.size() / 4 > bytes) continue;
      if (chosen == SIZE_MAX || memory.capacity() >= bytes) chosen = index;
      if (memory.capacity() >= bytes) break;
    }
    if (chosen != SIZE_MAX) arena = idle.remove(chosen);
  }
  // An arena that has grown once will grow again, as under a decoder.
  const auto make = arena.data() != nullptr ? Memory::growing : Memory::lasting;
  try {
    if (arena.data() != nullptr && arena.grow_to(bytes)) return arena;
    arena = {};
    return make(bytes);
  } catch (const LimitError&) {
    arena = {};
    free_idle_memory();
    return Memory::lasting(bytes);
  }
}

void return_host_arena(Memory arena, const void* user) noexcept {
  const bool is_safe = have_sweeper_if([&](IdleArenas& idle) {
    idle.arenas.push_back({std::move(arena), user, coarse_now()});
    idle.bytes += idle.arenas.back().memory.size();
    return idle.bytes > kept_bytes;
  });
  if (!is_safe) free_host_arenas(nullptr);
}

void free_idle_memory() noexcept {
  free_host_arenas(nullptr);
  sweep_spare_outputs(0);
}

void note_outputs(size_t bytes) noexcept {
  if (bytes < large_outputs) return;
  const bool is_safe = have_sweeper_if([](IdleArenas& idle) {
    idle.outputs_wanted_until = coarse_now() + idle_lifetime;
    return true;
  });
  is_safe ? keep_spare_outputs() : sweep_spare_outputs(0);
}

void free_host_arenas(const void* user) noexcept {
  free_chosen([&](const IdleArenas& idle) {
    return user == nullptr ? 0 : std::ranges::find(idle.arenas, user, &IdleArena::user) - idle.arenas.begin();
  });
}

}  // namespace plait
