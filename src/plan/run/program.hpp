// A graph made ready to run: cut into segments, with kernels chosen and weights packed. It is immutable, and
// serves any number of threads at once.
#pragma once

#include <chrono>
#include <memory>
#include <span>
#include <vector>

#include "backends/common/backend.hpp"
#include "base/leaf_mutex.hpp"
#include "engine/pool/stop.hpp"
#include "graph/graph.hpp"

namespace plait {

/// One step of a run. A node takes no step if it is a view or shape arithmetic, and several if it needs
/// copies.
struct StepInfo {
  size_t id = 0;  ///< counts from 0 in each run
  const Node* node = nullptr;
  std::string_view kernel;  ///< such as "conv.winograd", "copy" or "reference"
  std::string_view device = "cpu";
  std::vector<Shape> inputs, outputs;
  double flops = 0;  ///< of the direct algorithm; 0 where it is not counted
};

/// Watches a run, on the thread that runs it. A watched run allocates.
class RunObserver {
 public:
  using Clock = std::chrono::steady_clock;
  virtual ~RunObserver() = default;
  /// A segment met a signature that its cache did not hold.
  virtual void specialised(Clock::time_point /*start*/, Clock::time_point /*end*/) {}
  virtual void stepped(const StepInfo& /*step*/, Clock::time_point /*start*/, Clock::time_point /*end*/) {}
};

class KeptSequences;
class Profile;

/// Who gets an output.
enum class Home : uint8_t {
  host,
  device,  ///< the caller, on the device
  state,   ///< a State, on the device
};

struct RunSettings {
  unsigned threads = 0;            ///< 0: the whole pool
  size_t memory_limit = 0;         ///< bytes of arena and tensors; 0: none
  bool keep_memory = true;         ///< as in LoadOptions
  std::span<const size_t> wanted;  ///< as in RunOptions
  Profile* profile = nullptr;
  StopCondition stop;
  RunObserver* observer = nullptr;
  /// These three are only for a graph that one plan covers; the last two, on a device that holds tensors. Its
  /// inputs and given outputs may then lie there too.
  const KeptCaches* caches = nullptr;
  std::optional<void*> stream;  ///< the caller's, which the run follows
  std::span<const Home> homes;  ///< by output; empty if all go to the host
  /// If there are any, their KeptProgram runs instead, which must have been made of this program.
  std::span<KeptSequences* const> sequences;
};

class ArenaPool;
class ConstantCopies;
class Route;
class Segment;
struct CompiledGraph;
struct RunContext;

class Program {
 public:
  /// `graph` has been through `backend.rewrite`. Without a backend, every node runs its reference kernel.
  /// Afterwards nothing is borrowed from the model's files. `outer` is given for the body of a node.
  Program(Graph graph, const Backend* backend, ConstantCopies* outer = nullptr);
  ~Program();

  /// `inputs` follow the graph's, and are aligned and agree with its facts in type, rank and constant sizes.
  /// Fills `outputs` with new tensors; but a segment writes into any that is there already and has the right
  /// shape, which must then have the right type too. Throws InputError, naming the node, if shapes or values
  /// do not fit.
  void run(std::span<const Tensor> inputs, std::span<Tensor> outputs, const RunSettings& settings) const;
  /// For a body, within a run. Its outputs may share elements with its inputs and constants.
  void run_body(std::span<const Tensor> inputs, std::span<Tensor> outputs, RunContext& context) const;

  /// Weights that a kernel has packed are gone from their facts.
  const Graph& graph() const { return graph_; }
  /// Null for the CPU.
  StartedDevice* device() const;
  bool is_one_plan() const;
  /// If it is.
  const Segment& only_segment() const;
  /// Null if the node runs its reference kernel.
  const Kernel* kernel(const Node& node) const;
  bool has_tuned_kernel(const Node& node) const { return kernel(node) != nullptr; }
  /// The bodies of a control-flow node, without any whose shapes are invalid.
  std::vector<const Program*> bodies(const Node& node) const;

 private:
  /// Each has plans of its own. A service asks for few sets of outputs.
  static constexpr size_t most_partial_routes = 16;

  void compile(const Backend* backend, ConstantCopies& copies);
  std::shared_ptr<const Route> route_for(std::span<const size_t> wanted) const;

  Graph graph_;
  std::unique_ptr<CompiledGraph> compiled_;
  std::unique_ptr<ArenaPool> arenas_;
  std::shared_ptr<const Route> full_route_;
  mutable LeafMutex mutex_;  // guards partial_routes_
  /// With the outputs that each was asked for; the oldest first.
  mutable std::vector<std::pair<std::vector<size_t>, std::shared_ptr<const Route>>> partial_routes_;
};

}  // namespace plait
