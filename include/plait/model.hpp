// Loading an ONNX model and running it.
#pragma once

#include <plait/export.h>

#include <atomic>
#include <chrono>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <plait/tensor.hpp>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace plait {

struct LoadOptions {
  /// Names from `devices()`, in order of preference.
  std::vector<std::string> device{"cpu"};
  /// The most threads that one run may use, clamped to the pool's size; 0 is all of it.
  unsigned threads = 0;
  /// An error instead of a fall-back to the CPU, unless that is among the devices.
  bool strict = false;
  /// Names of any tensors in the graph, in place of the model's own outputs.
  std::optional<std::vector<std::string>> outputs;
  /// False: no rewrites, and reference kernels only.
  bool optimize = true;
  /// Where external data lies; by default, beside the model's file.
  std::optional<std::filesystem::path> data_dir;
  /// The bytes that one run may allocate; 0 is no limit.
  size_t memory_limit = 0;
  /// Called by `load`, on its thread, if nodes fall back to the CPU. By default that goes to standard error.
  std::function<void(const std::string& message)> warn;
  /// How much of each factor a product must keep: "highest" is all of float32, "high" 16 significant bits,
  /// and "medium" 8. If it is empty, PLAIT_PRECISION decides, and without that it is "highest".
  std::string precision;
  /// For a language model: the output `logits` holds only each sample's last token, and no other is computed.
  bool last_token_only = false;
  /// False: constants are folded, but every other node stays as the file has it, on the CPU's tuned kernels.
  bool rewrite = true;
  /// False: each run gives its working memory back as it ends, instead of keeping it for the next.
  bool keep_memory = true;
  /// Sizes for the inputs' open axes: by the axis's name, and by its denotation, such as "DATA_BATCH".
  std::map<std::string, int64_t> sizes, denoted_sizes;
  /// Copied in place of the graph's initializers of these names, which have the same type and shape. See
  /// `ModelInfo::unused_initializers`.
  std::map<std::string, Tensor> initializers;
  /// Files of external data that lie in memory, by their location in the model.
  std::map<std::string, std::span<const std::byte>> data;
  /// Makes the nodes that draw random numbers repeatable, where the file gives them no seed.
  std::optional<uint64_t> seed;
};

struct Input {
  std::string_view name;
  Tensor tensor;
};

class Profile;
class State;

struct RunOptions {
  /// The run throws Timeout once this has passed.
  std::optional<std::chrono::duration<double>> timeout;
  /// The run throws Cancelled once this is true. Any thread may set it.
  const std::atomic<bool>* cancel = nullptr;
  /// Polled on the calling thread. The run throws Cancelled once it returns true.
  std::function<bool()> interrupted;
  /// Tensors into which the outputs of these names are written. Each has its output's type and shape, and
  /// overlaps no input and no other. A run that fails may have written to them. Not for `run_async`.
  std::span<const Input> out;
  /// Feeds the inputs that it carries, and takes their outputs. Not for `run_async`.
  State* state = nullptr;
  /// In place of `state`: one for each sample, so that sequences of different lengths share a run. See
  /// `State::can_share_runs`.
  std::span<State* const> states;
  /// Positions among `Model::outputs()`; empty for all. On the CPU only what these need is computed, and the
  /// other results are handles to nothing. Not with a state.
  std::span<const size_t> wanted;
  /// Gets the run's steps, and must outlive the run.
  Profile* profile = nullptr;
  /// Where outputs of numbers are left, unless they are in `out`. If it is empty: on the device of the first
  /// input that lies on one, or else on the host. See <plait/device_tensor.hpp>.
  std::string_view output_device;
  /// The cudaStream_t on which the caller uses the tensors that lie on a device. The run starts after what is
  /// queued there. Null is the default stream.
  void* stream = nullptr;
};

/// Unknown, a size, or the name of a size that may change from run to run.
using Dimension = std::variant<std::monostate, int64_t, std::string>;

struct TensorInfo {
  std::string name;
  DataType dtype = DataType::undefined;
  std::optional<std::vector<Dimension>> shape;  ///< none if even the rank is unknown
  bool sequence = false;                        ///< if so, `dtype` and `shape` are those of its items
  bool optional = false;                        ///< if so, it may be a handle to nothing
  DataType key_type = DataType::undefined;      ///< of a map, or of the maps of a sequence
  /// `shape`, with the file's own sizes where inference knows nothing. Those may be stale.
  std::optional<std::vector<Dimension>> declared_shape;
};

/// Such as "float32[batch, 3, ?, ?]".
PLAIT_API std::string to_string(const TensorInfo& info);

/// What the file says about itself.
struct ModelInfo {
  std::string producer, producer_version, domain, description, graph_name, graph_description;
  int64_t version = 0, ir_version = 0, opset = 0;
  bool is_repeatable = true;  ///< false if it draws random numbers or has custom operators
  std::vector<std::filesystem::path> data_files;  ///< from which external data was read
  std::vector<std::string>
      unused_initializers;  ///< names in `LoadOptions::initializers` that the graph lacks
};

/// Where a node of the file runs.
struct Placement {
  std::string node, op, device;
  std::string reason;  ///< why it fell back to the CPU; empty if it did not
};

namespace detail {
class LoadedModel;
class CarriedState;
}  // namespace detail

/// The results of a run, in the order of `Model::outputs()`. They belong to the caller.
class PLAIT_API Outputs {
 public:
  size_t size() const { return tensors_.size(); }
  auto begin() const { return tensors_.begin(); }
  auto end() const { return tensors_.end(); }
  /// These throw InputError if there is no such output.
  const Tensor& operator[](size_t index) const;
  const Tensor& operator[](std::string_view name) const;
  const std::string& name(size_t index) const;

 private:
  friend class detail::LoadedModel;
  friend class detail::CarriedState;
  void require_index(size_t index) const;

  std::vector<Tensor> tensors_;
  std::shared_ptr<const std::vector<TensorInfo>> infos_;
};

/// A reference-counted handle to a run of `Model::run_async`. The run carries on without any handle.
class PLAIT_API Future {
 public:
  /// Waits, and then returns or throws what `Model::run` would have. In a forked child, a run that was in
  /// flight throws Cancelled.
  Outputs get() const;
  bool done() const;
  /// Stops the run, even in the middle. One that has finished keeps its result.
  void cancel() const;

 private:
  friend class Model;
  struct State;
  explicit Future(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

struct StateOptions {
  /// The most tokens that a key-value cache may hold.
  int64_t capacity = 4096;
  /// From an output to the input that it feeds in the next run. If it is empty, each output `present...`
  /// feeds the input `past...` of the same ending.
  std::map<std::string, std::string> carry;
};

/// The tensors that go from one run of a model to the next, such as a key-value cache. It belongs to its
/// caller and serves one call at a time; another gets an InputError meanwhile. A run that fails leaves it as
/// it was.
class PLAIT_API State {
 public:
  State(State&& other) noexcept;
  State& operator=(State&& other) noexcept;
  ~State();

  /// The tokens that it has seen; or, for a model that takes none, the runs.
  int64_t length() const;
  /// True if its caches stay where they are, so that a run copies none of them and one plan serves every
  /// token.
  bool is_in_place() const;
  /// True if it may be one of several in `RunOptions::states`. That needs caches in place, and a model that
  /// takes its positions as an input or applies them within attention.
  bool can_share_runs() const;
  /// Keeps only the first `length` tokens. Without a cache, that can only be all of them or none.
  void rewind(int64_t length);
  State clone() const;

 private:
  friend class Model;
  friend class detail::CarriedState;
  explicit State(std::unique_ptr<detail::CarriedState> carried);
  detail::CarriedState& carried() const;

  std::unique_ptr<detail::CarriedState> carried_;
};

/// An immutable, reference-counted handle. One model serves any number of threads at once.
class PLAIT_API Model {
 public:
  explicit Model(std::shared_ptr<const detail::LoadedModel> loaded) : loaded_(std::move(loaded)) {}

  const std::vector<TensorInfo>& inputs() const;
  /// Inputs for which the file holds a default. The first run that feeds some compiles the model again.
  const std::vector<TensorInfo>& optional_inputs() const;
  /// The input or optional input of this name, or null.
  const TensorInfo* find_input(std::string_view name) const;
  const std::vector<TensorInfo>& outputs() const;
  const std::map<std::string, std::string>& metadata() const;
  const ModelInfo& info() const;
  /// Every node of the file that a run computes; not those that were folded away at load.
  std::vector<Placement> placement() const;

  /// An empty state for this model, which it keeps alive.
  State state(const StateOptions& options = {}) const;

  /// Inputs may come in any order, and are never modified.
  Outputs run(std::span<const Input> inputs, const RunOptions& options = {}) const;
  Outputs run(std::initializer_list<Input> inputs, const RunOptions& options = {}) const {
    return run(std::span<const Input>(inputs.begin(), inputs.size()), options);
  }

  /// Copies the inputs, and runs on a thread of the engine's, which also polls `options.interrupted`. The
  /// timeout counts from now. `on_done` is called on that thread when the run ends, and must be brief.
  Future run_async(std::span<const Input> inputs, const RunOptions& options = {},
                   std::function<void(const Future&)> on_done = {}) const;
  Future run_async(std::initializer_list<Input> inputs, const RunOptions& options = {},
                   std::function<void(const Future&)> on_done = {}) const {
    return run_async(std::span<const Input>(inputs.begin(), inputs.size()), options, std::move(on_done));
  }

 private:
  std::shared_ptr<const detail::LoadedModel> loaded_;
};

/// Once these return, the files or bytes may change or vanish.
PLAIT_API Model load(const std::filesystem::path& path, const LoadOptions& options = {});
PLAIT_API Model load(std::span<const std::byte> bytes, const LoadOptions& options = {});

}  // namespace plait
