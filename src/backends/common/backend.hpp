// What a backend does at load: its own rewrites, then a kernel for each node that it can run.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "backends/common/lowering.hpp"
#include "graph/graph.hpp"

namespace plait {

/// A device cannot run its partition for the present shapes. The message is the reason; the partition then
/// runs on the CPU, or under `strict` fails.
class Refused : public DeviceError {
 public:
  using DeviceError::DeviceError;
};

/// A node made ready for a device, with its weights packed. It is immutable, and knows no sizes yet.
class Kernel {
 public:
  virtual ~Kernel() = default;

  /// Called for each new signature: places the node's outputs and emits its steps. Returns false, having done
  /// neither, to leave these shapes to the reference kernel; off the CPU, it throws Refused instead. Not
  /// called when all outputs are empty.
  virtual bool lower(Lowering& lowering) const = 0;

  /// True if it keeps its own copy of this constant input, which can then be freed. Such a kernel never
  /// declines.
  virtual bool has_packed(size_t /*input*/) const { return false; }

  /// If its output is its inputs end to end: the axis. The planner then has them computed in place.
  virtual std::optional<int64_t> joined_axis() const { return std::nullopt; }
};

/// A device's answer about a node.
struct Claim {
  size_t count = 0;    ///< how many nodes of the chain it takes, which then stay together
  std::string reason;  ///< why it takes none
};

/// Off the CPU, a backend is first asked to `claim` nodes. Each partition that it gets becomes a graph of its
/// own, for `rewrite` and `compile`. That graph also holds the shape arithmetic that its nodes need: those
/// nodes are marked `on_host`, are never offered or compiled, and reach a kernel as facts with known
/// elements.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual std::string_view name() const = 0;
  /// Fuses nodes into the backend's own operators.
  virtual void rewrite(Graph& graph) const = 0;
  /// False if the user wants each node run by itself, in bodies too.
  virtual bool may_rewrite() const { return true; }
  /// Whether its products take a matrix of 16-bit floats from behind its Cast: see NarrowMatrices.
  virtual bool keeps_narrow_matrices() const { return false; }
  /// Null leaves the node to its reference kernel, which only the CPU may do. The kernel outlives the
  /// backend.
  virtual std::unique_ptr<Kernel> compile(const Node& node) const = 0;
  virtual Copier copier() const = 0;

  /// Null for the CPU, whose steps run at once on host addresses.
  virtual StartedDevice* device() const { return nullptr; }
  /// `chain` is a node, then its only reader, then that one's, and so on for a few that no device has taken.
  virtual Claim claim(std::span<const Node* const> /*chain*/) const { return {.count = 1}; }
  /// False if no kernel ever throws Refused, so that no partition need be kept for the CPU.
  virtual bool may_refuse() const { return true; }
};

}  // namespace plait
