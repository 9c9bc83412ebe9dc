// The one registry of per-thread data, which plait::threads() and plait::memory() read. A thread enters on
// first use. When it ends, its counter goes into the retired total and its name is forgotten.
#pragma once

#include <cstdint>
#include <plait/process.hpp>
#include <string_view>

namespace plait {

/// Enters the calling thread, if it is new. Without a name, it gets the one that the system has for it then.
void register_thread(std::string_view name = {});
/// The calling thread's entry.
ThreadInfo this_thread_info();

/// Counts host memory: positive when allocated and negative when freed, on any thread.
void count_memory(int64_t bytes);
MemoryUse host_memory();

// For the fork handlers only.
void lock_thread_registry();
void unlock_thread_registry();
/// With the registry locked, in a child, where only the calling thread is left.
void retire_other_threads();

}  // namespace plait
