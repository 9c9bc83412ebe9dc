// Gathers a stream's launches, and replays a series that it has seen before as one CUDA graph.
//
// A series is known by all its bytes, addresses included, so a graph can never be stale. Graphs are built
// node by node: during a capture, a call in another thread of the program, such as PyTorch's synchronize,
// would fail.
#pragma once

#include <list>
#include <string>
#include <vector>

#include "backends/gpu/cuda/api.hpp"
#include "backends/gpu/port.hpp"
#include "base/function_ref.hpp"

namespace plait::gpu::cuda {

class Launcher {
 public:
  Launcher(ContextHandle context, StreamHandle stream) : context_(context), stream_(stream) {}

  void add(FunctionHandle function, Grid grid, std::span<const std::string_view> arguments);
  /// Gives the driver what has been added. The context is current.
  void send();
  bool is_empty() const { return series_.empty(); }
  void drop() { series_.clear(); }

 private:
  /// A series is its launches end to end, in whole words: this header, and each argument after its size.
  using Series = std::vector<uint64_t>;
  enum Header : uint8_t { function_word, group_word, across_word, lines_word, arguments_word, header_words };

  struct Seen {
    Series series;
    Owned<ReadyGraphHandle> graph;  ///< from the second time on
  };

  /// Returns how many launches there are.
  static size_t for_each(Series& series, FunctionRef<void(const KernelNode&)> visit);
  Owned<ReadyGraphHandle> make_graph(Series& series) const;

  ContextHandle context_;
  StreamHandle stream_;
  Series series_;
  std::list<Seen> seen_;  // the latest first
};

}  // namespace plait::gpu::cuda
