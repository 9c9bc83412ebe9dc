#include "backends/cpu/tied_weights.hpp"

#include <cstring>
#include <unordered_map>
#include <unordered_set>

#include "backends/common/fused.hpp"
#include "backends/cpu/context.hpp"
#include "kernels/loops.hpp"
#include "ops/movement/gather.hpp"

namespace plait::cpu {
namespace {

/// The constant matrix of which the node picks rows, if that is what it does.
Value* table_of(const Node& node) {
  const auto* gather = node.op->as<Gather>();
  if (gather == nullptr || (gather->axis != 0 && gather->axis != -2)) return nullptr;
  const Fact& data = node.input(0)->fact;
  return data.type == DataType::float32 && data.constant.size() > 0 && data.rank() == 2 ? node.input(0)
                                                                                        : nullptr;
}

bool multiplies_by(const Node& node, const Value* matrix, bool transposed) {
  const Fused* op = fused_with<Fused::Dense>(node);
  return op != nullptr && node.input(Fused::operand) == matrix &&
         !std::get<Fused::Dense>(op->core).quantized &&
         std::get<Fused::Dense>(op->core).transposed == transposed;
}

/// The bytes of its start, which a matrix shares with its transpose and with few others.
std::string diagonal_of(const Tensor& matrix) {
  constexpr int64_t most = 8;
  const int64_t rows = matrix.shape()[0], columns = matrix.shape()[1];
  std::string bytes;
  for (int64_t i = 0; i < std::min({rows, columns, most}); ++i)
    bytes.append(static_cast<const char*>(matrix.data()) + i * (columns + 1) * sizeof(float), sizeof(float));
  return bytes;
}

/// Bit for bit. Matrices that differ mostly do so at once.
bool is_transpose(const Tensor& a, const Tensor& b) {
  const int64_t rows = a.shape()[0], columns = a.shape()[1];
  if (b.shape()[0] != columns || b.shape()[1] != rows) return false;
  const auto* first = static_cast<const std::byte*>(a.data());
  const auto* second = static_cast<const std::byte*>(b.data());
  constexpr int64_t band = 64, bytes = sizeof(float);
  for (int64_t top = 0; top < rows; top += band) {
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t row = top; row < std::min(rows, top + band); ++row) {
        if (std::memcmp(first + (row * columns + column) * bytes, second + (column * rows + row) * bytes,
                        bytes) != 0)
          return false;
      }
    }
  }
  return true;
}

/// A row of the table is a column of the panels.
class LookupKernel final : public Kernel {
 public:
  LookupKernel(const kernels::SimdTarget& simd, PackedMatrix packed)
      : simd_(simd), rows_(packed.columns), depth_(packed.depth), packed_(std::move(packed)) {}

  bool has_packed(size_t input) const override { return input != 1; }

  bool lower(Lowering& lowering) const override {
    const Place indices = lowering.input(1, row_major(lowering.facts()[1]->rank()), Spacing::dense);
    const Address out = lowering.output(0, row_major(indices.rank() + 1), Spacing::dense).address;
    lowering.emit("lookup", 0,
                  [this, out, from = indices.address, count = indices.size(),
                   is_long = indices.type == DataType::int64](const Frame& frame) {
                    const auto row_at = [&](int64_t i) {
                      const int64_t index = is_long ? frame.at<int64_t>(from)[i] : frame.at<int32_t>(from)[i];
                      require(index >= -rows_ && index < rows_,
                              "index {} is out of range for an axis of size {}", index, rows_);
                      return index < 0 ? index + rows_ : index;
                    };
                    // The tasks must not throw.
                    for (int64_t i = 0; i < count; ++i) row_at(i);
                    kernels::for_runs(frame.parallel, count, depth_,
                                      [&](int64_t first, int64_t run, std::byte*) {
                                        for (int64_t i = first; i < first + run; ++i)
                                          copy_row(row_at(i), frame.at(out) + i * depth_);
                                      });
                  });
    return true;
  }

 private:
  void copy_row(int64_t row, float* out) const {
    const kernels::Panels panels{simd_, packed_.form, depth_, rows_, packed_.panels.get()};
    const int64_t within = row % simd_.panel_width, width = panels.width(row - within);
    constexpr int64_t band = 16;
    float room[band * kernels::strip_columns];
    for (int64_t top = 0; top < depth_; top += band) {
      const int64_t terms = std::min(band, depth_ - top);
      const float* column = panels.floats(row - within, top, terms, room) + within;
      for (int64_t k = 0; k < terms; ++k) out[top + k] = column[k * width];
    }
  }

  const kernels::SimdTarget& simd_;
  int64_t rows_, depth_;
  PackedMatrix packed_;
};

}  // namespace

void tie_weights(Graph& graph) {
  std::unordered_set<const Value*> seen;
  std::unordered_map<std::string, std::vector<Value*>> by_diagonal;
  for (Node& node : graph.nodes()) {
    if (Value* table = table_of(node); table != nullptr && seen.insert(table).second)
      by_diagonal[diagonal_of(table->fact.constant)].push_back(table);
    Value* matrix = node.input(Fused::operand);
    if (seen.empty() || !multiplies_by(node, matrix, false) || matrix->fact.type != DataType::float32)
      continue;
    const auto alike = by_diagonal.find(diagonal_of(matrix->fact.constant));
    if (alike == by_diagonal.end()) continue;
    for (Value* table : alike->second) {
      if (!is_transpose(table->fact.constant, matrix->fact.constant)) continue;
      auto tied = std::make_shared<Fused>(*node.op->as<Fused>());
      tied->core = Fused::Dense{.transposed = true};
      node.op = std::move(tied);
      graph.set_input(&node, Fused::operand, table);
      if (matrix->readers.empty() && !matrix->is_output) matrix->fact.constant = {};
      break;
    }
  }
}

bool is_tied(const Value& table, WeightPool& pool) {
  const auto [tied, is_new] = pool.tied_tables.emplace(&table, false);
  const auto looks_up = [&](const Node* reader) { return table_of(*reader) == &table; };
  const auto is_product = [&](const Node* reader) { return multiplies_by(*reader, &table, true); };
  if (is_new)
    tied->second =
        std::ranges::any_of(table.readers, looks_up) && std::ranges::any_of(table.readers, is_product);
  return tied->second;
}

KernelPtr compile_lookup(const Node& node, const Context& context) {
  const Value* table = table_of(node);
  if (table == nullptr || !is_tied(*table, context.weights)) return nullptr;
  return make_lookup_kernel(*context.machine.simd,
                            context.weights.panels(context.machine, *table, true, true));
}

KernelPtr make_lookup_kernel(const kernels::SimdTarget& simd, PackedMatrix packed) {
  return std::make_unique<LookupKernel>(simd, std::move(packed));
}

}  // namespace plait::cpu
