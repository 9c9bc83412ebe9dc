// Prints the float32 multiply-add peak, in GFLOP/s, for the number of threads given as the argument.
// The benchmark compiles it for the machine at hand; it shares nothing with plait's kernels.
#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdlib>
#include <iostream>
#include <thread>
#include <vector>

namespace {

// Independent chains must cover the latency of every multiply-add unit, yet stay in registers.
#if defined(__AVX512F__)
constexpr std::size_t lanes = 16;
constexpr std::size_t chains = 24;
#elif defined(__aarch64__)
constexpr std::size_t lanes = 4;
constexpr std::size_t chains = 24;
#elif defined(__AVX__)
constexpr std::size_t lanes = 8;
constexpr std::size_t chains = 12;
#else
constexpr std::size_t lanes = 4;
constexpr std::size_t chains = 12;
#endif

constexpr std::size_t steps = 20'000'000;
constexpr int attempts = 8;

using Vector = float __attribute__((vector_size(lanes * sizeof(float))));

void multiply_add() {
  // Volatile, so that the compiler can neither fold the loop nor drop its result.
  volatile float opaque = 1e-8F;
  const Vector factor = Vector{} + opaque;
  std::array<Vector, chains> sums{};
  for (Vector& sum : sums) {
    sum += opaque;
  }
  for (std::size_t step = 0; step < steps; ++step) {
#pragma GCC unroll 24
    for (Vector& sum : sums) {
      sum += sum * factor;
    }
  }
  for (const Vector& sum : sums) {
    opaque = sum[0];
  }
}

double gigaflops(std::size_t threads) {
  const auto start = std::chrono::steady_clock::now();
  std::vector<std::thread> workers(threads);
  for (std::thread& worker : workers) {
    worker = std::thread(multiply_add);
  }
  for (std::thread& worker : workers) {
    worker.join();
  }
  const std::chrono::duration<double, std::nano> elapsed = std::chrono::steady_clock::now() - start;
  return static_cast<double>(2 * lanes * chains * steps * threads) / elapsed.count();
}

}  // namespace

int main(int argc, char** argv) {
  const std::size_t threads = argc == 2 ? std::strtoul(argv[1], nullptr, 10) : 0;
  if (threads == 0) {
    std::cerr << "usage: fma_peak THREADS\n";
    return 2;
  }
  double best = 0;
  for (int attempt = 0; attempt < attempts; ++attempt) {
    best = std::max(best, gigaflops(threads));
  }
  std::cout << best << '\n';
}
