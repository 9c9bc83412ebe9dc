// What a backend does at load: its own rewrites, then a kernel for each node that it can run.
#pragma once

#include <memory>
#include <string_view>

#include "device/lowering.hpp"
#include "graph/graph.hpp"

namespace plait {

/// A node made ready for a device, with its weights packed. It is immutable, and knows no sizes yet.
class Kernel {
 public:
  virtual ~Kernel() = default;

  /// Called for each new signature: places the node's outputs and emits its steps. Returns false, having done
  /// neither, to leave these shapes to the reference kernel. Not called when all outputs are empty.
  virtual bool lower(Lowering& lowering) const = 0;

  /// True if it keeps its own copy of this constant input, which can then be freed. Such a kernel never
  /// declines.
  virtual bool has_packed(size_t /*input*/) const { return false; }

  /// If its output is its inputs end to end: the axis. The planner then has them computed in place.
  virtual std::optional<int64_t> joined_axis() const { return std::nullopt; }
};

class Backend {
 public:
  virtual ~Backend() = default;

  virtual std::string_view name() const = 0;
  /// Fuses nodes into the backend's own operators.
  virtual void rewrite(Graph& graph) const = 0;
  /// Null leaves the node to its reference kernel.
  virtual std::unique_ptr<Kernel> compile(const Node& node) const = 0;
  virtual Copier copier() const = 0;
};

}  // namespace plait
