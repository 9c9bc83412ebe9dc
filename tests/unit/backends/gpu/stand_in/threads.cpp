#include "threads.hpp"

#include <ucontext.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>

Place stand_in_place;

namespace {

constexpr int most_threads = 256, warp_size = 32;

enum class State : uint8_t { ready, at_barrier, at_product, at_shuffle, done };

struct Thread {
  void* resume[5] = {};
  bool is_started = false;
  State state = State::done;
  float* sums = nullptr;
  const unsigned *left = nullptr, *right = nullptr;
  float offered = 0, received = 0;
  int distance = 0;
};

Thread threads[most_threads];
alignas(64) char stacks[most_threads][128 << 10];
void* scheduler[5];
const Entry* running = nullptr;
void** running_arguments = nullptr;

// swapcontext would make a system call each time. No frame is ever abandoned, so ASan need not know.
[[gnu::noinline, gnu::no_sanitize_address]] void jump(void** to) { __builtin_longjmp(to, 1); }

[[gnu::noinline, gnu::no_sanitize_address]] void swap(void** from, void** to) {
  if (__builtin_setjmp(from) == 0) jump(to);
}

void pause_at(State state) {
  Thread& thread = threads[stand_in_place.thread.x];
  thread.state = state;
  swap(thread.resume, scheduler);
}

void serve() {
  for (;;) {
    running->run(running_arguments);
    pause_at(State::done);
  }
}

[[gnu::noinline, gnu::no_sanitize_address]] void start(unsigned number) {
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack = {.ss_sp = stacks[number], .ss_size = sizeof stacks[number]};
  makecontext(&context, serve, 0);
  threads[number].is_started = true;
  if (__builtin_setjmp(scheduler) == 0) setcontext(&context);
}

void resume(unsigned number) {
  stand_in_place.thread.x = number;
  if (!threads[number].is_started) return start(number);
  swap(scheduler, threads[number].resume);
}

/// Element `i` of a fragment, two to a register, with the lower first.
float element(const unsigned* registers, int i) {
  return std::bit_cast<float>(registers[i / 2] >> (i % 2 * 16) << 16);
}

/// Rows and columns are those of the PTX manual's "Matrix Fragments for mma.m16n8k16 with floating point
/// type".
[[gnu::no_sanitize_address]] void multiply(Thread* warp) {
  float a[16][16], b[16][8];
  for (int lane = 0; lane < warp_size; ++lane) {
    const int group = lane >> 2, member = lane % 4;
    for (int i = 0; i < 8; ++i) {
      const int row = i < 2 || (i >= 4 && i < 6) ? group : group + 8;
      a[row][member * 2 + (i & 1) + (i >= 4 ? 8 : 0)] = element(warp[lane].left, i);
    }
    for (int i = 0; i < 4; ++i)
      b[member * 2 + (i & 1) + (i >= 2 ? 8 : 0)][group] = element(warp[lane].right, i);
  }
  for (int lane = 0; lane < warp_size; ++lane) {
    for (int i = 0; i < 4; ++i) {
      const int row = (lane >> 2) + (i >= 2 ? 8 : 0), column = lane % 4 * 2 + (i & 1);
      double sum = warp[lane].sums[i];
      for (int k = 0; k < 16; ++k) sum += double{a[row][k]} * b[k][column];
      // The manual leaves the rounding open, and cards are known to cut towards zero.
      const auto nearest = static_cast<float>(sum);
      warp[lane].sums[i] = std::abs(nearest) > std::abs(sum) ? std::nextafter(nearest, 0.0F) : nearest;
    }
  }
}

void shuffle(Thread* warp) {
  for (int lane = 0; lane < warp_size; ++lane) warp[lane].received = warp[lane ^ warp[lane].distance].offered;
}

bool all_are(const Thread* first, int count, State state) {
  return std::all_of(first, first + count, [&](const Thread& thread) { return thread.state == state; });
}

/// Each warp runs as far as it can before the next starts, in an order that alternates. So a missing barrier
/// gives wrong values.
void run_block(int count) {
  static bool is_reversed = false;
  is_reversed = !is_reversed;
  const int warps = (count + warp_size - 1) / warp_size, lanes = std::min(count, warp_size);
  do {
    for (int turn = 0; turn < warps; ++turn) {
      const int first = (is_reversed ? warps - 1 - turn : turn) * warp_size;
      for (bool goes_on = true; goes_on;) {
        for (int lane = 0; lane < lanes; ++lane) resume(first + (is_reversed ? lanes - 1 - lane : lane));
        const bool multiplies = all_are(threads + first, warp_size, State::at_product);
        goes_on = multiplies || all_are(threads + first, warp_size, State::at_shuffle);
        if (goes_on) (multiplies ? multiply : shuffle)(threads + first);
      }
    }
  } while (all_are(threads, count, State::at_barrier));
  if (!all_are(threads, count, State::done))
    misuse("only some threads reached a barrier, a shuffle or an mma.sync");
}

}  // namespace

void misuse(const char* what) {
  std::fprintf(stderr, "CUDA's stand-in: %s\n", what);
  std::abort();
}

void stand_in_await_block() { pause_at(State::at_barrier); }

float stand_in_shuffle(float value, int distance) {
  Thread& thread = threads[stand_in_place.thread.x];
  thread.offered = value;
  thread.distance = distance;
  pause_at(State::at_shuffle);
  return thread.received;
}

void stand_in_multiply(float* sums, const unsigned* left, const unsigned* right) {
  Thread& thread = threads[stand_in_place.thread.x];
  thread.sums = sums;
  thread.left = left;
  thread.right = right;
  pause_at(State::at_product);
}

void run_grid(const Entry& kernel, Triple grid, void** arguments) {
  running = &kernel;
  running_arguments = arguments;
  stand_in_place.grid = grid;
  Triple& block = stand_in_place.block;
  for (block.y = 0; block.y < grid.y; ++block.y) {
    for (block.x = 0; block.x < grid.x; ++block.x) run_block(kernel.threads);
  }
}
