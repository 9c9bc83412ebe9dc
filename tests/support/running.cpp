#include "support/running.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cmath>
#include <cstring>

#include "backends/cpu/backend.hpp"
#include "base/rounding.hpp"
#include "engine/pool/team.hpp"
#include "graph/print.hpp"
#include "passes/optimize.hpp"

namespace plait::testing {
namespace {

/// Some hundred roundings of float32, which leaves room for Winograd's transforms and for a few layers.
constexpr double relative_tolerance = 3e-5;

/// The models are of x86's instructions, and take minutes under the emulator that stands for Arm.
#if defined(__x86_64__)
constexpr bool is_x86 = true;
#else
constexpr bool is_x86 = false;
#endif

enum class Side { before, after };

/// Read-only copies, each with a page that faults right before its first byte or right after its last.
Tensors guarded(const Tensors& tensors, Side side) {
  const int64_t page = sysconf(_SC_PAGESIZE);
  Tensors copies;
  for (const Tensor& tensor : tensors) {
    const auto bytes = static_cast<int64_t>(tensor.bytes());
    const int64_t room = round_up(bytes, page);
    const size_t total = room + 2 * page;
    const std::shared_ptr<void> block(mmap(nullptr, total, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
                                      [total](void* start) { munmap(start, total); });
    char* const inside = static_cast<char*>(block.get()) + page;
    char* const data = side == Side::before ? inside : inside + room - bytes;
    mprotect(inside, room, PROT_READ | PROT_WRITE);
    std::memcpy(data, tensor.data(), bytes);
    mprotect(inside, room, PROT_READ);
    copies.push_back(Tensor::borrow(tensor.type(), tensor.shape(), data, block));
  }
  return copies;
}

/// The same shapes, with NaN for every float.
Tensors poisoned(const Tensors& tensors) {
  Tensors copies;
  for (const Tensor& tensor : tensors) {
    const Tensor& copy = copies.emplace_back(tensor.clone());
    if (copy.type() == DataType::float32) std::fill_n(copy.values<float>().begin(), copy.size(), NAN);
  }
  return copies;
}

/// The root of the mean square of the finite floats.
double norm(const Tensor& tensor) {
  if (tensor.type() != DataType::float32 || tensor.size() == 0) return 0;
  double sum = 0;
  for (const double value : tensor.values<float>()) sum += std::isfinite(value) ? value * value : 0;
  return std::sqrt(sum / static_cast<double>(tensor.size()));
}

std::string first_fault(const Program& program, const Tensors& inputs, const Tensors& expected,
                        Census& census) {
  // Where sums cancel, the error follows the size of their terms and not that of the result.
  double input_norm = 0;
  for (const Tensor& input : inputs) input_norm = std::max(input_norm, norm(input));
  const Tensors at_end = guarded(inputs, Side::after);
  const Tensors alone = run(program, at_end, {.threads = 1, .observer = &census});
  for (size_t i = 0; i < expected.size(); ++i) {
    const std::string fault =
        difference(alone[i], expected[i], std::max({norm(expected[i]), input_norm, 1e-3}));
    if (!fault.empty()) return fmt::format("output {} {}", i, fault);
  }
  // Right values left in the arena could stand in for some that a step forgot to write.
  run(program, poisoned(inputs), {.threads = 1});
  for (const unsigned threads : {3, 2}) {
    const Tensors shared =
        run(program, threads == 3 ? guarded(inputs, Side::before) : at_end, {.threads = threads});
    for (size_t i = 0; i < expected.size(); ++i) {
      const std::string fault = difference(shared[i], alone[i], 0);
      if (!fault.empty()) return fmt::format("at {} threads, output {} {} as at one", threads, i, fault);
    }
  }
  return {};
}

}  // namespace

std::string difference(const Tensor& found, const Tensor& expected, double scale) {
  if (found.type() != expected.type() || Shape(found.shape()) != Shape(expected.shape())) {
    return fmt::format("is {}, not {}", Fact::of(found), Fact::of(expected));
  }
  if (std::memcmp(found.data(), expected.data(), found.bytes()) == 0) return {};
  if (found.type() != DataType::float32) return "has other bits";
  const auto values = found.values<float>(), wanted = expected.values<float>();
  for (size_t i = 0; i < values.size(); ++i) {
    const double a = values[i], b = wanted[i];
    if (a == b || (std::isnan(a) && std::isnan(b))) continue;
    if (scale > 0 && std::isfinite(b) && std::abs(a - b) <= relative_tolerance * (scale + std::abs(b)))
      continue;
    return fmt::format("has {} at element {} of {}, not {}", a, i, Fact::of(found), b);
  }
  return {};
}

std::unique_ptr<Program> reference_program(const Graph& graph) {
  return std::make_unique<Program>(graph.clone(), nullptr);
}

std::vector<kernels::Machine> plain_machines(int64_t cache_bytes) {
  std::vector<kernels::Machine> machines;
  for (const kernels::SimdTarget* target : kernels::runnable_targets())
    machines.emplace_back(*target, cache_bytes).forced = "plain";
  return machines;
}

std::vector<kernels::Machine> unit_machines(int64_t cache_bytes) {
  const std::vector<kernels::Machine> plain = plain_machines(cache_bytes);
  std::vector<kernels::Machine> machines;
  for (const kernels::Machine& machine : plain) {
    for (const std::string_view unit : machine.unit_names()) {
      const bool is_wanted = !unit.ends_with("_model") || (is_x86 && &machine == &plain.front());
      if (unit != "plain" && is_wanted) machines.emplace_back(machine).forced = unit;
    }
  }
  return machines;
}

std::string name_of(const kernels::Machine& machine) {
  return fmt::format("{}+{}", machine.simd->name, machine.forced);
}

std::unique_ptr<Program> tuned_program(const Graph& graph, const kernels::Machine& machine) {
  const auto backend = cpu::make_backend(machine);
  Graph copy = graph.clone();
  optimize(copy, NarrowMatrices::keep);
  backend->rewrite(copy);
  return std::make_unique<Program>(std::move(copy), backend.get());
}

Tensors run(const Program& program, const Tensors& inputs, const RunSettings& settings) {
  Tensors outputs(program.graph().outputs().size());
  program.run(inputs, outputs, settings);
  return outputs;
}

std::map<std::string_view, int> expect_as_reference(const Graph& graph,
                                                    const std::vector<Tensors>& input_sets,
                                                    int64_t cache_bytes) {
  if (pool_size() < 3) set_pool_size(3, 3);
  const auto reference = reference_program(graph);
  std::vector<Tensors> expected;
  expected.reserve(input_sets.size());
  for (const Tensors& inputs : input_sets) expected.push_back(run(*reference, inputs));

  std::optional<std::map<std::string_view, int>> fewest;
  const auto agrees = [&](const kernels::Machine& machine) {
    const auto program = tuned_program(graph, machine);
    for (size_t set = 0; set < input_sets.size(); ++set) {
      Census census;
      const std::string fault = first_fault(*program, input_sets[set], expected[set], census);
      if (!fewest) fewest = census.steps;
      if (!fault.empty()) {
        ADD_FAILURE() << fmt::format("on {}, for set {} of inputs, {}\n{}\nbecame\n{}", name_of(machine), set,
                                     fault, to_string(graph, true), to_string(program->graph(), true));
        return false;
      }
      if (machine.forced != "plain") continue;
      for (auto& [kernel, count] : *fewest) count = std::min(count, census.steps[kernel]);
    }
    return true;
  };
  if (!std::ranges::all_of(plain_machines(cache_bytes), agrees)) return fewest.value();
  const auto ran = [&](std::initializer_list<std::string_view> kernels) {
    return std::ranges::any_of(kernels, [&](std::string_view kernel) { return fewest->contains(kernel); });
  };
  for (const kernels::Machine& machine : unit_machines(cache_bytes)) {
#if defined(__SANITIZE_THREAD__)
    if (machine.forced.ends_with("_model")) continue;  // too slow for every problem; their own tests run them
#endif
    const bool has_work = ran({"int8.dense", "int8.conv", "int8.winograd", "dense.rounded"}) ||
                          (machine.piece_product() != nullptr &&
                           ran({"dense", "conv.direct", "conv.winograd", "bands", "attention"}));
    if (has_work && !agrees(machine)) break;
  }
  return fewest.value();
}

}  // namespace plait::testing
