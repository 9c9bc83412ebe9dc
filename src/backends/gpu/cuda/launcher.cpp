#include "backends/gpu/cuda/launcher.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "base/rounding.hpp"

namespace plait::gpu::cuda {
namespace {

/// Enough for a few plans, each of several series, in a few arenas.
constexpr size_t most_series = 64;
/// Fewer cost no more when they are launched one by one.
constexpr size_t least_graph_launches = 3;

size_t words_for(size_t bytes) { return ceil_div(bytes, sizeof(uint64_t)); }

}  // namespace

void Launcher::add(FunctionHandle function, Grid grid, std::span<const std::string_view> arguments) {
  size_t at = series_.size(), words = header_words;
  for (const std::string_view argument : arguments) words += 1 + words_for(argument.size());
  series_.resize(at + words);
  for (const uint64_t word :
       {std::bit_cast<uint64_t>(function), grid.group_size, grid.across, grid.lines, arguments.size()})
    series_[at++] = word;
  for (const std::string_view argument : arguments) {
    series_[at] = words_for(argument.size());
    std::memcpy(&series_[at + 1], argument.data(), argument.size());
    at += 1 + series_[at];
  }
}

size_t Launcher::for_each(Series& series, FunctionRef<void(const KernelNode&)> visit) {
  size_t count = 0;
  std::vector<void*> arguments;
  for (size_t at = 0; at < series.size(); ++count) {
    const uint64_t* header = &series[at];
    at += header_words;
    arguments.resize(header[arguments_word]);
    for (void*& argument : arguments) {
      argument = &series[at + 1];
      at += 1 + series[at];
    }
    visit({.function = std::bit_cast<FunctionHandle>(header[function_word]),
           .grid = {static_cast<unsigned>(header[across_word]), static_cast<unsigned>(header[lines_word]), 1},
           .block = {static_cast<unsigned>(header[group_word]), 1, 1},
           .arguments = arguments.data()});
  }
  return count;
}

Owned<ReadyGraphHandle> Launcher::make_graph(Series& series) const {
  const auto graph = PLAIT_CU_MAKE(context_, cuGraphCreate, 0U);
  NodeHandle last = nullptr;
  for_each(series, [&](const KernelNode& kernel) {
    NodeHandle before = last;
    const bool follows = before != nullptr;
    PLAIT_CU(cuGraphAddKernelNode, &last, graph.get(), follows ? &before : nullptr, follows ? 1 : 0, &kernel);
  });
  return PLAIT_CU_MAKE(context_, cuGraphInstantiateWithFlags, graph.get(), 0U);
}

void Launcher::send() {
  if (series_.empty()) return;
  const auto known =
      std::find_if(seen_.begin(), seen_.end(), [&](const Seen& seen) { return seen.series == series_; });
  if (known != seen_.end()) {
    series_.clear();
    seen_.splice(seen_.begin(), seen_, known);
    if (!known->graph) known->graph = make_graph(known->series);
    return PLAIT_CU(cuGraphLaunch, known->graph.get(), stream_);
  }
  Series series = std::exchange(series_, {});
  const size_t count = for_each(series, [&](const KernelNode& kernel) {
    PLAIT_CU(cuLaunchKernel, kernel.function, kernel.grid[0], kernel.grid[1], 1, kernel.block[0], 1, 1, 0,
             stream_, kernel.arguments, nullptr);
  });
  if (count < least_graph_launches) return;
  seen_.push_front({std::move(series), {}});
  // The driver lets a graph that is under way finish.
  if (seen_.size() > most_series) seen_.pop_back();
}

}  // namespace plait::gpu::cuda
