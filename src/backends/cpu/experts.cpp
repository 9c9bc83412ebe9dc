// Each expert's matrix is packed as a dense layer's is. A run sorts its rows by expert, and multiplies only
// by the matrices that some row has chosen.
#include "backends/cpu/experts.hpp"

#include <cstring>
#include <numeric>

#include "backends/cpu/matrix_source.hpp"
#include "backends/cpu/product.hpp"
#include "graph/near_misses.hpp"
#include "kernels/loops.hpp"
#include "kernels/product/block_product.hpp"
#include "ops/quantized/experts.hpp"
#include "ops/support/indexing.hpp"

namespace plait::cpu {
namespace {

/// An expert takes this many rows at a time. That repays unpacking its weights, and the rows' copies stay a
/// few megabytes.
constexpr int64_t most_expert_rows = 256;

PackedMatrix pack_float_expert(const Context& context, const Tensor& all, int64_t expert) {
  const int64_t columns = all.shape()[1], depth = all.shape()[2];
  const Tensor matrix =
      Tensor::borrow(all.type(), all.shape().subspan(1),
                     static_cast<const std::byte*>(all.data()) + expert * columns * depth * sizeof(float));
  const MatrixSource source(matrix, true);
  const kernels::SimdTarget& simd = *context.machine.simd;
  const kernels::PanelForm form =
      kernels::choose_form(context.machine, {depth, columns, source.survey(context.machine), 0});
  const Weights panels = context.weights.allocate(ceil_div(form.bytes(simd, depth, columns), sizeof(float)));
  kernels::pack_in_form(
      simd, form, depth, columns,
      [&](int64_t first, int64_t count, float* out) { source.pack(simd, first, count, out); }, panels.get());
  return {panels, form, depth, columns};
}

/// A column that has one scale is cut into blocks that repeat it, and padded to a whole number of them.
PackedMatrix pack_quantized_expert(const Context& context, const Node& node, int64_t expert) {
  const ExpertProduct& op = *node.op->as<ExpertProduct>();
  const Tensor& all = node.input(ExpertProduct::weights)->fact.constant;
  const int64_t columns = all.shape()[1], given_bytes = all.shape()[2],
                depth = given_bytes * 8 / op.format->bits;
  const int64_t block = op.format->block > 0 ? op.format->block : block_for_one_scale(depth);
  const int64_t blocks = ceil_div(depth, block), bytes = op.format->bytes_for(blocks * block);
  const uint8_t* words = all.values<uint8_t>().data() + expert * columns * given_bytes;
  std::vector<uint8_t> padded(bytes > given_bytes ? columns * bytes : 0);
  for (int64_t column = 0; column < columns && !padded.empty(); ++column)
    std::memcpy(&padded[column * bytes], words + column * given_bytes, given_bytes);

  const Value* given_zeros = node.input(ExpertProduct::zeros);
  const TensorView given_scales = view_of(node.input(ExpertProduct::scales)->fact.constant);
  std::vector<float> scales, zeros;
  for (int64_t column = 0; column < columns; ++column) {
    const Line line{(expert * columns + column) * op.blocks(depth), op.format->block > 0 ? 1 : 0, blocks};
    for_each_value<double>(given_scales, line,
                           [&](double scale) { scales.push_back(static_cast<float>(scale)); });
    for (int64_t i = 0; i < blocks && given_zeros != nullptr; ++i)
      zeros.push_back(static_cast<float>(op.zero_point(given_zeros->fact.constant.values<uint8_t>().data(),
                                                       expert, column, i, columns, depth)));
  }
  const kernels::BlockWeights weights{static_cast<int>(op.format->bits),      block,  blocks, columns,
                                      padded.empty() ? words : padded.data(), scales, zeros};
  const kernels::SimdTarget& simd = *context.machine.simd;
  const kernels::PanelForm form = kernels::choose_block_form(context.machine, weights);
  const Weights panels = context.weights.allocate(ceil_div(form.bytes(simd, depth, columns), sizeof(float)));
  kernels::pack_blocks(simd, weights, form.blocks, reinterpret_cast<std::byte*>(panels.get()));
  return {panels, form, depth, columns};
}

class ExpertKernel final : public Kernel {
 public:
  ExpertKernel(const Node& node, const Context& context) : machine_(context.machine) {
    const ExpertProduct& op = *node.op->as<ExpertProduct>();
    const Tensor& all = node.input(ExpertProduct::weights)->fact.constant;
    rounds_rows_ = op.format && (op.may_round_input || machine_.precision == kernels::Precision::medium);
    for (int64_t expert = 0; expert < all.shape()[0]; ++expert) {
      experts_.push_back(op.format ? pack_quantized_expert(context, node, expert)
                                   : pack_float_expert(context, all, expert));
      // The number of rows decides whether pieces pay, and other tokens decide that number.
      experts_.back().form.pieces = 0;
    }
    depth_ = experts_[0].depth;
    columns_ = experts_[0].columns;
    bias_stride_ = kernels::packed_size(*machine_.simd, 1, columns_);
    if (const Value* bias = node.input(ExpertProduct::bias))
      biases_ = context.weights.padded(bias->fact.constant, all.shape()[0], bias_stride_);
  }

  bool has_packed(size_t input) const override { return input >= ExpertProduct::weights; }

  bool lower(Lowering& lowering) const override {
    const Place x = lowering.input(ExpertProduct::x, row_major(3), Spacing::dense);
    const Place chosen = lowering.input(ExpertProduct::chosen, row_major(2), Spacing::dense);
    const int64_t count = chosen.size(), most_rows = std::min(count, most_expert_rows);
    const auto room = [&](DataType type, int64_t rows, int64_t columns) {
      return lowering.temporary(type, {rows, columns}, row_major(2)).address;
    };
    Work work{.machine = machine_.with_threads(lowering.threads()),
              .count = count,
              .choices_of_a_row = x.shape[1] == 1 ? chosen.shape[1] : 1,
              .x = x.address,
              .chosen = chosen.address,
              .out = lowering.output(0, row_major(3), Spacing::dense).address,
              .order = room(DataType::int64, 1, count),
              .rows = room(DataType::float32, most_rows, depth_),
              .results = room(DataType::float32, most_rows, columns_)};
    int64_t rounded_floats = 0;
    // Experts may differ in their form, and what a product needs does not always grow with its rows.
    for (size_t expert = 0; expert < experts_.size(); ++expert) {
      const kernels::PanelForm& form = experts_[expert].form;
      if (expert > 0 && form == experts_[expert - 1].form) continue;
      for (int64_t rows = 1; rows <= most_rows; ++rows) {
        if (rounds_rows_) {
          rounded_floats =
              std::max(rounded_floats,
                       kernels::RoundedProduct(work.machine, size_for(rows), form.blocks).shared_floats());
        } else {
          lowering.reserve_scratch(kernels::FloatProduct(work.machine, size_for(rows), form).scratch_bytes());
        }
      }
    }
    if (rounds_rows_) work.rounded = room(DataType::float32, 1, rounded_floats);
    lowering.emit(rounds_rows_ ? "experts.rounded" : "experts", size_for(count).flops(),
                  [this, work](const Frame& frame) { run(frame, work); });
    return true;
  }

 private:
  /// A choice is one token's use of one expert, and gives one row of the output.
  struct Work {
    kernels::Machine machine;
    int64_t count, choices_of_a_row;
    Address x, chosen, out;
    Address order, rows, results, rounded;  // temporary
  };

  kernels::ProductSize size_for(int64_t rows) const {
    return {.rows = rows, .columns = columns_, .depth = depth_};
  }

  void run(const Frame& frame, const Work& work) const {
    const int64_t* chosen = frame.at<int64_t>(work.chosen);
    const auto expert_of = [&](int64_t choice) {
      return resolve_index(chosen[choice], std::ssize(experts_));
    };
    const std::span<int64_t> order(frame.at<int64_t>(work.order), work.count);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](int64_t choice) { return std::pair(expert_of(choice), choice); });
    for (int64_t first = 0, rows = 0; first < work.count; first += rows) {
      const int64_t expert = expert_of(order[first]), most = std::min(work.count - first, most_expert_rows);
      for (rows = 1; rows < most && expert_of(order[first + rows]) == expert;) ++rows;
      run_expert(frame, work, expert, order.subspan(first, rows));
    }
  }

  void run_expert(const Frame& frame, const Work& work, int64_t expert,
                  std::span<const int64_t> choices) const {
    const auto input = [&](int64_t i) {
      return frame.at(work.x) + choices[i] / work.choices_of_a_row * depth_;
    };
    const auto output = [&](int64_t i) { return frame.at(work.out) + choices[i] * columns_; };
    const int64_t count = std::ssize(choices);
    if (count == 1) return multiply(frame, work, expert, 1, input(0), output(0));
    float *const rows = frame.at(work.rows), *const results = frame.at(work.results);
    kernels::for_runs(frame.parallel, count, depth_, [&](int64_t first, int64_t run, std::byte*) {
      for (int64_t i = first; i < first + run; ++i) std::copy_n(input(i), depth_, rows + i * depth_);
    });
    multiply(frame, work, expert, count, rows, results);
    kernels::for_runs(frame.parallel, count, columns_, [&](int64_t first, int64_t run, std::byte*) {
      for (int64_t i = first; i < first + run; ++i) std::copy_n(results + i * columns_, columns_, output(i));
    });
  }

  void multiply(const Frame& frame, const Work& work, int64_t expert, int64_t rows, const float* in,
                float* out) const {
    const PackedMatrix& matrix = experts_[expert];
    const kernels::Operands operands{.left = {{in, depth_}},
                                     .panels = matrix.panels.get(),
                                     .out = {out, columns_},
                                     .epilogue = {biases_ ? biases_.get() + expert * bias_stride_ : nullptr}};
    if (rounds_rows_) {
      kernels::RoundedProduct(work.machine, size_for(rows), matrix.form.blocks)
          .run(frame.parallel, operands, frame.at(work.rounded));
    } else {
      kernels::FloatProduct(work.machine, size_for(rows), matrix.form)
          .run(frame.parallel, [&](int64_t, int64_t row) { return operands.from_row(row); });
    }
  }

  kernels::Machine machine_;
  std::vector<PackedMatrix> experts_;
  int64_t depth_ = 0, columns_ = 0, bias_stride_ = 0;
  Weights biases_;
  bool rounds_rows_ = false;
};

}  // namespace

KernelPtr compile_experts(const Node& node, const Context& context) {
  if (node.op->as<ExpertProduct>() == nullptr) return nullptr;
  const auto is_known = [](const Value* input) {
    return input == nullptr || input->fact.constant.size() > 0;
  };
  // Without a rank for the output, the shape rule has not checked the weights.
  if (std::all_of(node.inputs.begin() + ExpertProduct::weights, node.inputs.end(), is_known) &&
      node.output()->fact.ranked)
    return std::make_unique<ExpertKernel>(node, context);
  NearMissLog::note("packed experts", node, "it needs constant weights");
  return nullptr;
}

}  // namespace plait::cpu
