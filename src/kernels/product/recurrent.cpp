#include "kernels/product/recurrent.hpp"

#include <cstring>

#include "base/checked.hpp"
#include "kernels/loops.hpp"
#include "kernels/product/pack.hpp"

namespace plait::kernels {
namespace {

using Kind = RecurrentCell::Kind;
using Op = Elementwise::Op;

/// The workspace holds this many rows for each direction and sequence: four gates, and the hidden and cell
/// states before and after a step. The projected inputs follow.
constexpr int64_t hidden_slot = 4, cell_slot = 6, slot_count = 8;

/// A time step with fewer multiply-adds than this takes about as long as the threads take to meet after it.
constexpr int64_t products_worth_sharing = int64_t{1} << 17;
/// Between two chances to stop a run.
constexpr int64_t products_in_a_stretch = int64_t{1} << 24;

float element(const float* unaligned, int64_t index) {
  float value = 0;
  if (unaligned != nullptr) std::memcpy(&value, static_cast<const void*>(unaligned + index), sizeof(value));
  return value;
}

}  // namespace

RecurrentWeights::RecurrentWeights(const SimdTarget& simd, const RecurrentCell& cell, int64_t inputs,
                                   int64_t units)
    : simd_(&simd), cell_(cell), inputs_(inputs), units_(units), padded_units_(round_up(units, cache_line)) {}

RecurrentWeights::Gate RecurrentWeights::gate(const float* block, int64_t direction, int64_t index) const {
  const float* weights = block + (direction * cell_.gates() + index) * gate_floats();
  const float* bias = weights + (inputs_ + units_) * padded_units_;
  return {weights, weights + inputs_ * padded_units_, bias, bias + padded_units_, bias + 2 * padded_units_};
}

void RecurrentWeights::pack(const Sources& sources, float* block) const {
  const int64_t gates = cell_.gates();
  for (int64_t part = 0; part < cell_.directions * gates; ++part) {
    const int64_t direction = part / gates, index = part % gates;
    const Gate places = gate(block, direction, index);
    const auto writable = [&](const float* place) { return block + (place - block); };
    pack_panels(*simd_, {sources.weights + part * units_ * inputs_, inputs_, units_, 1, inputs_},
                writable(places.weights));
    pack_panels(*simd_, {sources.recurrence + part * units_ * units_, units_, units_, 1, units_},
                writable(places.recurrence));
    std::fill_n(writable(places.bias), 3 * padded_units_, 0.0F);
    const bool stays_apart = cell_.linear_before_reset && index == 2;
    for (int64_t unit = 0; unit < units_; ++unit) {
      const int64_t at = (2 * direction * gates + index) * units_ + unit;
      writable(places.bias)[unit] = element(sources.bias, at);
      writable(stays_apart ? places.recurrence_bias : places.bias)[unit] +=
          element(sources.bias, at + gates * units_);
      if (index < 3)
        writable(places.peephole)[unit] = element(sources.peepholes, (3 * direction + index) * units_ + unit);
    }
  }
}

/// Some units of some sequences in one direction: what one thread takes through a time step.
class Recurrence::Block {
 public:
  Block(const Recurrence& layer, const Tensors& tensors, int64_t direction, int64_t sequence, int64_t unit,
        Extent extent)
      : layer_(layer),
        cell_(layer.weights_.cell()),
        tensors_(tensors),
        direction_(direction),
        sequence_(sequence),
        unit_(unit),
        extent_(extent) {}

  void begin() const {
    copy_or_zero(part_of(tensors_.first_hidden), slot(hidden_slot));
    if (cell_.kind == Kind::lstm) copy_or_zero(part_of(tensors_.first_cell), slot(cell_slot));
  }

  /// A GRU that resets before its product needs the reset gates of all units first, so it has two phases.
  static int64_t phases(const RecurrentCell& cell) {
    return cell.kind == Kind::gru && !cell.linear_before_reset ? 2 : 1;
  }

  void advance(int64_t step, int64_t phase) {
    time_ = cell_.first_is_reversed || direction_ == 1 ? layer_.steps_ - 1 - step : step;
    before_ = step % 2;
    after_ = 1 - before_;
    if (cell_.kind == Kind::rnn) activate(0, sum_gate(0), slot(hidden_slot + after_));
    if (cell_.kind == Kind::gru) advance_gru(phase);
    if (cell_.kind == Kind::lstm) advance_lstm();
    if (phase + 1 == phases(cell_)) publish();
  }

  void end() const {
    const int64_t last = layer_.steps_ % 2;
    for (const auto& [from, states] :
         {std::pair(hidden_slot, tensors_.last_hidden), std::pair(cell_slot, tensors_.last_cell)}) {
      for (int64_t row = 0; states.data != nullptr && row < extent_.rows; ++row)
        copy_row(length(row) > 0 ? slot(from + last) : Rows(), part_of(states), row);
    }
  }

 private:
  void advance_gru(int64_t phase) const {
    const Rows update = slot(0), reset = slot(1), candidate = slot(2);
    const Rows hidden = slot(hidden_slot + before_);
    if (phase == 0) {
      activate(0, sum_gate(0), update);
      activate(0, sum_gate(1), reset);
    }
    if (cell_.linear_before_reset) {
      multiply(2, hidden_slot + before_, {.bias = gate(2).recurrence_bias});
      combine(Op::mul, candidate, reset, candidate);
      combine(Op::add, candidate, projected(2).at(0, unit_), candidate);
    } else if (phase == 0) {
      return combine(Op::mul, reset, hidden, slot(3));
    } else {
      multiply(2, 3, {.residual = projected(2)});
    }
    activate(1, candidate, candidate);
    const Rows renewed = reset;
    complement(update, renewed);
    combine(Op::mul, renewed, candidate, renewed);
    combine(Op::multiply_add, update, hidden, slot(hidden_slot + after_), renewed.data);
  }

  void advance_lstm() const {
    const Rows cell = slot(cell_slot + before_), next_cell = slot(cell_slot + after_);
    const auto open = [&](int64_t index, Rows seen) {
      const Rows sum = sum_gate(index);
      if (cell_.has_peepholes)
        combine(Op::multiply_add, {gate(index).peephole + unit_, 0}, seen, sum, sum.data);
      activate(0, sum, sum);
    };
    const Rows input = slot(0), output = slot(1), forget = slot(2), candidate = slot(3);
    open(0, cell);
    cell_.input_forget ? complement(input, forget) : open(2, cell);
    activate(1, sum_gate(3), candidate);
    combine(Op::mul, input, candidate, candidate);
    combine(Op::multiply_add, forget, cell, next_cell, candidate.data);
    open(1, next_cell);
    layer_.simd_->activate(cell_.functions[direction_][2], extent_, next_cell, candidate);
    combine(Op::mul, output, candidate, slot(hidden_slot + after_));
  }

  /// A sequence that has no element at this time keeps its state, and gives zeros.
  void publish() const {
    const Rows out = part_of(tensors_.all_hidden, time_);
    for (int64_t row = 0; row < extent_.rows; ++row) {
      const bool is_live = time_ < length(row);
      copy_row(is_live ? slot(hidden_slot + after_) : Rows(), out, row);
      if (is_live) continue;
      copy_row(slot(hidden_slot + before_), slot(hidden_slot + after_), row);
      if (cell_.kind == Kind::lstm) copy_row(slot(cell_slot + before_), slot(cell_slot + after_), row);
    }
  }

  /// Leaves a gate's input in its slot.
  Rows sum_gate(int64_t index) const {
    multiply(index, hidden_slot + before_, {.residual = projected(index)});
    return slot(index);
  }

  void multiply(int64_t index, int64_t left_slot, const Epilogue& epilogue) const {
    layer_.from_hidden_.multiply({{whole(left_slot)}, gate(index).recurrence, whole(index), epilogue},
                                 extent_.rows, unit_, unit_ + extent_.columns);
  }

  void activate(size_t function, Rows in, Rows out) const {
    if (cell_.clip) layer_.simd_->activate(cell_.clip, extent_, in, in);
    layer_.simd_->activate(cell_.functions[direction_][function], extent_, in, out);
  }

  void combine(Op op, ConstRows a, ConstRows b, Rows out, const float* c = nullptr) const {
    layer_.simd_->elementwise({op, extent_, {a}, {b}, c, out});
  }

  void complement(Rows in, Rows out) const {
    const float one = 1;
    layer_.simd_->elementwise({Op::sub, extent_, {{&one, 0}, true}, {in}, nullptr, out});
  }

  /// Zeros, from no rows.
  void copy_row(Rows from, Rows to, int64_t row) const {
    if (from.data == nullptr) {
      std::fill_n(to.at(row).data, extent_.columns, 0.0F);
    } else {
      std::copy_n(from.at(row).data, extent_.columns, to.at(row).data);
    }
  }

  void copy_or_zero(Rows from, Rows to) const {
    for (int64_t row = 0; row < extent_.rows; ++row) copy_row(from, to, row);
  }

  int64_t length(int64_t row) const {
    return tensors_.lengths != nullptr ? tensors_.lengths[sequence_ + row] : layer_.steps_;
  }
  RecurrentWeights::Gate gate(int64_t index) const {
    return layer_.weights_.gate(tensors_.weights, direction_, index);
  }
  Rows part_of(const States& states, int64_t time = 0) const {
    return states.rows(direction_, time).at(sequence_, unit_);
  }
  Rows slot(int64_t index) const { return whole(index).at(0, unit_); }

  // The next two functions give rows with all of the layer's units, and not only this block's.
  Rows whole(int64_t index) const {
    return Rows{tensors_.workspace, layer_.stride_}.at((direction_ * slot_count + index) * layer_.sequences_ +
                                                       sequence_);
  }
  Rows projected(int64_t index) const {
    const int64_t steps = layer_.steps_, sequences = layer_.sequences_;
    const int64_t first =
        (cell_.directions * slot_count + (direction_ * cell_.gates() + index) * steps) * sequences;
    const int64_t row = layer_.time_major_ ? time_ * sequences + sequence_ : sequence_ * steps + time_;
    return {tensors_.workspace + (first + row) * layer_.stride_,
            layer_.stride_ * (layer_.time_major_ ? 1 : steps)};
  }

  const Recurrence& layer_;
  const RecurrentCell& cell_;
  const Tensors& tensors_;
  int64_t direction_, sequence_, unit_;
  Extent extent_;
  int64_t time_ = 0, before_ = 0, after_ = 1;
};

Recurrence::Recurrence(const Machine& machine, const RecurrentWeights& weights, int64_t steps,
                       int64_t sequences, bool time_major)
    : simd_(machine.simd),
      weights_(weights),
      steps_(steps),
      sequences_(sequences),
      time_major_(time_major),
      stride_(round_up(weights.units(), cache_line)),
      from_input_(machine, {.groups = weights.cell().directions * weights.cell().gates(),
                            .rows = steps * sequences,
                            .columns = weights.units(),
                            .depth = weights.inputs()}),
      from_hidden_(machine, {.rows = sequences, .columns = weights.units(), .depth = weights.units()}) {}

int64_t Recurrence::workspace_floats() const {
  const RecurrentCell& cell = weights_.cell();
  return checked_multiply(checked_multiply(sequences_, slot_count + cell.gates() * steps_),
                          cell.directions * stride_);
}

double Recurrence::flops() const {
  return from_input_.size().flops() +
         from_hidden_.size().flops() * static_cast<double>(from_input_.size().groups * steps_);
}

void Recurrence::project_inputs(const Parallel& parallel, const Tensors& tensors) const {
  const RecurrentCell& cell = weights_.cell();
  const Rows projected = Rows{tensors.workspace, stride_}.at(cell.directions * slot_count * sequences_);
  from_input_.run(parallel, [&](int64_t part, int64_t row) {
    const auto gate = weights_.gate(tensors.weights, part / cell.gates(), part % cell.gates());
    return Operands{
        {tensors.in.at(row)}, gate.weights, projected.at(part * steps_ * sequences_ + row), {gate.bias}};
  });
}

void Recurrence::run(const Parallel& parallel, const Tensors& tensors) const {
  if (steps_ > 0) project_inputs(parallel, tensors);

  // Directions and sequences are independent, so threads that split those need not meet after each step. But
  // each reads all the weights, which pays only with a tile of sequences to use them for.
  const RecurrentCell& cell = weights_.cell();
  const int64_t units = weights_.units();
  const int64_t threads = ceil_div(parallel.threads(), cell.directions);
  const int64_t products = sequences_ * cell.gates() * units * units;
  const bool splits_units = products >= products_worth_sharing && sequences_ < threads * float_tile_rows;
  const int64_t rows = splits_units ? sequences_ : even_share(sequences_, ceil_div(sequences_, threads));
  const int64_t parts = splits_units ? std::min(threads, 2 * products / products_worth_sharing) : 1;
  const int64_t columns = even_share(units, ceil_div(units, parts), std::max(simd_->panel_width, cache_line));
  const int64_t down = ceil_div(sequences_, rows), across = ceil_div(units, columns);
  const auto for_blocks = [&](const auto& body) {
    parallel.for_each(cell.directions * down * across, [&](int64_t task, std::byte*) {
      const ScopedFloatMode flushing(flushing_float_mode);
      const int64_t row = task / across % down * rows, column = task % across * columns;
      Block block(*this, tensors, task / across / down, row, column,
                  {std::min(rows, sequences_ - row), std::min(columns, units - column)});
      body(block);
    });
  };

  const int64_t phases = Block::phases(cell);
  const int64_t stretch = across > 1 ? 1 : ceil_div(products_in_a_stretch, products);
  for_blocks([](const Block& block) { block.begin(); });
  for (int64_t first = 0; first < steps_ * phases; first += stretch) {
    for_blocks([&](Block& block) {
      for (int64_t next = first; next < std::min(first + stretch, steps_ * phases); ++next)
        block.advance(next / phases, next % phases);
    });
  }
  for_blocks([](const Block& block) { block.end(); });
}

}  // namespace plait::kernels
