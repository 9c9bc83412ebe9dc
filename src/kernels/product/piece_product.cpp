#include "kernels/product/piece_product.hpp"

#include <cstring>

namespace plait::kernels {
namespace {

constexpr int64_t side = PieceBlock::side;

/// Beyond this, the sum of the chunks would have more terms, and so more error, than the vector kernel's.
constexpr int64_t longest_piece_sum = int64_t{768} * 768;

// The costs of handling a block of 32 by 32 elements, where 1 is the vector kernel's product of two such
// blocks, 2,048 multiply-adds on AVX-512. They are counts of instructions, and have not been measured.
constexpr double splitting_cost(int pieces) { return 0.04 + 0.08 * pieces; }
constexpr double gathering_cost = 0.06;
constexpr double finishing_cost = 0.25;
/// Setting the thread up, and the latency of the first tiles.
constexpr double starting_cost = 1;
/// The rows that a block typically has, and so the rows for which the panels are split once.
constexpr int64_t rows_between_splits = 192;

double piece_cost(const PieceMicroKernel& kernel, int left_pieces, const ProductSize& size, PanelForm form) {
  int products = 0;
  for (int piece = 0; piece < form.pieces; ++piece) products += left_pieces - piece;
  const int64_t terms = size.taps * size.depth;
  // The tile kernel has a form for half a block's rows.
  const auto rows = static_cast<double>(ceil_div(size.rows, side / 2)) / 2;
  const auto columns = static_cast<double>(ceil_div(size.columns, side));
  const auto depth = static_cast<double>(ceil_div(terms, side));
  const auto chunks = static_cast<double>(ceil_div(terms, kernel.deepest_call));
  const auto splits =
      static_cast<double>(form.storage == Storage::pieces ? 0 : ceil_div(size.rows, rows_between_splits));
  return starting_cost + rows * columns * depth * (kernel.base_cost + kernel.product_cost * products) +
         rows * depth * (splitting_cost(left_pieces) + (size.taps > 1 ? gathering_cost : 0)) +
         splits * columns * depth * splitting_cost(form.pieces) + rows * columns * chunks * finishing_cost;
}

ProductSize with_one_tap(const ProductSize& size, int pieces, PanelForm form) {
  return {.groups = size.groups,
          .rows = size.rows,
          .columns = size.columns,
          .depth = size.taps * size.depth,
          .pieces = pieces,
          .splits_panels = form.storage != Storage::pieces};
}

}  // namespace

bool prefers_pieces(const Machine& machine, const ProductSize& size, PanelForm form, double rival_cost) {
  const PieceMicroKernel* kernel = machine.piece_product();
  if (kernel == nullptr || form.pieces == 0 || rival_cost == 0 || size.taps * size.depth > longest_piece_sum)
    return false;
  const double vector_cost = static_cast<double>(size.rows * round_up(size.columns, machine.simd->lanes)) *
                             static_cast<double>(size.taps * size.depth) / (side * side * side);
  // A few rows gain little, and those of a shared decoding step must get the bits that one would get alone.
  constexpr int64_t few_rows = 16;
  const bool wins = size.rows > few_rows && piece_cost(*kernel, machine.pieces(), size, form) <
                                                vector_cost * std::min(rival_cost, 1.0);
  return (wins || !machine.forced.empty()) && kernel->is_permitted();
}

/// Its scratch memory holds the pieces of the rows, those of a panel, the sums, and one gathered row.
class SplitProduct::Job final : public PanelJob {
 public:
  Job(const SplitProduct& product, const Operands& operands, int64_t rows, int64_t first, std::byte* scratch)
      : product_(product),
        simd_(*product.simd_),
        size_(product.blocks_.size()),
        operands_(operands),
        panels_{simd_, product.form_, size_.depth, size_.columns, operands.panels},
        rows_(rows),
        first_(first),
        left_(reinterpret_cast<PiecePair*>(scratch)),
        right_(left_ + product.left_words()),
        sums_(reinterpret_cast<float*>(right_ + product.right_words())),
        gathered_(sums_ + product.blocks_.most_rows() * side) {}

  void multiply(const PanelCall& call) override {
    if (call.column == first_) split_rows(call);
    PieceProduct job{rows_, ceil_div(call.depth, side), size_.pieces, panels_.form.pieces, left_, right_,
                     sums_};
    if (panels_.form.storage == Storage::pieces) {
      job.right = panels_.pieces_at(call.column, call.done);
      job.prefetch = panels_.pieces_at(call.column + side, call.done);
      job.prefetch_bytes = PieceBlock::words_for(1, call.depth, job.right_pieces) * sizeof(PiecePair);
    } else {
      panels_.split(call.column, call.done, call.depth, right_);
      // The two halves of a wide panel each fetch half of the next one.
      const int64_t within = call.column % simd_.panel_width, bytes = call.depth * panels_.element_bytes();
      const int64_t next = call.column - within + std::max(simd_.panel_width, side);
      job.prefetch = next < size_.columns && panels_.form.is_in_panels()
                         ? panels_.at(next, call.done) + within * bytes
                         : nullptr;
      job.prefetch_bytes = job.prefetch != nullptr ? side * bytes : 0;
    }
    product_.kernel_->multiply(job);

    const Epilogue& epilogue = operands_.epilogue;
    simd_.finish_pieces({.extent = {rows_, call.columns},
                         .sums = sums_,
                         .out = operands_.out.at(0, call.column),
                         .accumulate = call.done > 0,
                         .bias = ConstRows{epilogue.bias}.at(0, call.column).data,
                         .residual = call.is_last ? epilogue.residual.at(0, call.column) : ConstRows(),
                         .activation = call.is_last ? epilogue.activation : Activation()});
  }

  void finish(int64_t column, int64_t columns) override {
    operands_.finish_activation(simd_, {rows_, columns}, column);
  }

  const RowSet& wild_rows() const { return wild_rows_; }

 private:
  void split_rows(const PanelCall& call) {
    for (int64_t row = 0; row < rows_; ++row) {
      PiecePair* const out = left_ + PieceBlock::words_for(row - row % side, call.depth, size_.pieces) +
                             row % side * PieceBlock::line;
      if (!simd_.split_row(call.depth, terms_of(row, call), size_.pieces, out)) wild_rows_.set(row);
    }
  }

  /// A row's terms of this chunk, side by side.
  const float* terms_of(int64_t row, const PanelCall& call) const {
    const Left& left = operands_.left;
    if (left.pointers == nullptr) return left.rows.at(row, call.done).data;
    const int64_t taps = product_.taps_;
    if (taps == 1) return left.pointers[row] + left.offset + call.done;
    // The terms go by run, then by tap, then through the run.
    int64_t start = call.done / (taps * product_.run_) * product_.run_;
    int64_t skipped = call.done - start * taps;
    for (int64_t count = 0; count < call.depth; start += product_.run_) {
      const int64_t length = std::min(product_.run_, product_.tap_depth_ - start);
      int64_t tap = skipped / length;
      for (skipped -= tap * length; tap < taps && count < call.depth; ++tap, skipped = 0) {
        const int64_t taken = std::min(length - skipped, call.depth - count);
        std::memcpy(gathered_ + count,
                    left.pointers[tap * left.pointer_stride + row] + left.offset + start + skipped,
                    taken * sizeof(float));
        count += taken;
      }
    }
    return gathered_;
  }

  const SplitProduct& product_;
  const SimdTarget& simd_;
  const ProductSize& size_;
  const Operands& operands_;
  Panels panels_;
  int64_t rows_, first_;
  PiecePair *left_, *right_;
  float *sums_, *gathered_;
  RowSet wild_rows_;
};

SplitProduct::SplitProduct(const Machine& machine, const ProductSize& size, PanelForm form)
    : simd_(machine.simd),
      kernel_(machine.piece_product()),
      form_(form),
      taps_(size.taps),
      tap_depth_(size.depth),
      run_(size.run),
      blocks_(machine, *kernel_, with_one_tap(size, machine.pieces(), form)) {}

SplitProduct SplitProduct::with_rows(int64_t rows) const {
  SplitProduct part = *this;
  part.blocks_ = blocks_.with_rows(rows);
  return part;
}

int64_t SplitProduct::left_words() const {
  return PieceBlock::words_for(blocks_.most_rows(), blocks_.chunk(), blocks_.size().pieces);
}

int64_t SplitProduct::right_words() const {
  return form_.storage == Storage::pieces ? 0 : PieceBlock::words_for(side, blocks_.chunk(), form_.pieces);
}

size_t SplitProduct::scratch_bytes() const {
  return (left_words() + right_words() + blocks_.most_rows() * side + blocks_.chunk()) * sizeof(float);
}

SplitProduct::RowSet SplitProduct::multiply(const Operands& operands, int64_t rows, int64_t first,
                                            int64_t last, std::byte* scratch) const {
  Job job(*this, operands, rows, first, scratch);
  blocks_.multiply(job, rows, first, last);
  return job.wild_rows();
}

}  // namespace plait::kernels
