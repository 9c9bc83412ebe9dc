// Prints how many bytes a second the number of threads given as the argument can read from memory.
// The benchmark compiles it for the machine at hand; it shares nothing with plait's kernels.
#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <iostream>
#include <thread>
#include <vector>

namespace {

constexpr std::size_t bytes = std::size_t{1} << 30;  // Far more than any cache holds.
// One stream leaves the hardware prefetcher idle at each page boundary.
constexpr std::size_t streams = 4;
constexpr int attempts = 6;

using Line = std::uint64_t __attribute__((vector_size(64)));

void read_lines(const Line* lines, std::size_t count) {
  const std::size_t length = count / streams;
  Line sum{};
  for (std::size_t step = 0; step < length; ++step) {
    for (std::size_t stream = 0; stream < streams; ++stream) sum += lines[(stream * length) + step];
  }
  // Volatile, so that the compiler cannot drop the loop.
  [[maybe_unused]] const volatile Line result = sum;
}

double bytes_a_second(const Line* lines, std::size_t threads) {
  const std::size_t share = bytes / sizeof(Line) / threads;
  const auto start = std::chrono::steady_clock::now();
  {
    std::vector<std::jthread> workers;
    workers.reserve(threads);
    for (std::size_t i = 0; i < threads; ++i) workers.emplace_back(read_lines, lines + (i * share), share);
  }
  return bytes / std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

int main(int argc, char** argv) {
  const std::size_t threads = argc == 2 ? std::strtoul(argv[1], nullptr, 10) : 0;
  if (threads == 0) {
    std::cerr << "usage: read_bandwidth THREADS\n";
    return 2;
  }
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) {
    std::cerr << "read_bandwidth: out of memory\n";
    return 1;
  }
  madvise(memory, bytes, MADV_HUGEPAGE);
  std::memset(memory, 1, bytes);
  double best = 0;
  for (int attempt = 0; attempt < attempts; ++attempt) {
    best = std::max(best, bytes_a_second(static_cast<const Line*>(memory), threads));
  }
  std::cout << best << '\n';
}
