// Stands in for libFuzzer: runs a target on each file that is named, and on a few mutations of each.
#include <cstdio>
#include <fstream>
#include <iterator>
#include <vector>

#include "fuzzer.hpp"

size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t /*max_size*/) {
  if (size > 0) ++data[size / 2];
  return size;
}

[[gnu::weak]] size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned /*seed*/) {
  return LLVMFuzzerMutate(data, size, max_size);
}

int main(int count, char** paths) {
  constexpr unsigned mutations = 4;
  for (int i = 1; i < count; ++i) {
    std::puts(paths[i]);
    std::fflush(stdout);
    std::ifstream file(paths[i], std::ios::binary);
    if (!file) return 1;
    const std::vector<uint8_t> bytes(std::istreambuf_iterator<char>(file), {});
    LLVMFuzzerTestOneInput(bytes.data(), bytes.size());
    for (unsigned seed = 0; seed < mutations; ++seed) {
      std::vector<uint8_t> changed = bytes;
      changed.resize(2 * bytes.size());
      const size_t size =
          LLVMFuzzerCustomMutator(changed.data(), bytes.size(), changed.size(), seed + bytes.size());
      LLVMFuzzerTestOneInput(changed.data(), size);
    }
  }
}
