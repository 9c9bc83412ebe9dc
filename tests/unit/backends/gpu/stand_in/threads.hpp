// A block's threads, as coroutines that take turns between barriers.
#pragma once

#include <cstddef>

struct Triple {
  unsigned x, y, z;
};

struct Place {
  Triple thread, block, grid;
};

/// What a compiled kernel exports.
struct Entry {
  void (*run)(void** arguments);
  int threads;
  size_t count, sizes[20];  ///< of its parameters
};

extern "C" {
/// That of the running thread.
extern Place stand_in_place;
void stand_in_await_block();
/// shfl.sync.bfly.b32, for the whole warp
float stand_in_shuffle(float value, int distance);
/// mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32
void stand_in_multiply(float* sums, const unsigned* left, const unsigned* right);
}

/// One call at a time.
void run_grid(const Entry& kernel, Triple grid, void** arguments);

/// Ends the process, for what a real driver need not notice.
[[noreturn]] void misuse(const char* what);
