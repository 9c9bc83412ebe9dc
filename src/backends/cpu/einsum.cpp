// Einsum as views, sums and matrix products, two operands at a time.
#include "ops/math/einsum.hpp"

#include "backends/cpu/axes/reduce.hpp"
#include "backends/cpu/elements/elementwise.hpp"
#include "backends/cpu/elements/loops.hpp"
#include "backends/cpu/matmul.hpp"

namespace plait::cpu {
namespace {

using Labels = Einsum::Labels;

bool names(const Labels& labels, uint8_t label) { return std::ranges::count(labels, label) > 0; }

Labels joined(Labels first, const Labels& second) {
  for (const uint8_t label : second) first.push_back(label);
  return first;
}

/// An operand whose axes have different labels, and none a size of 1.
struct Term {
  /// Axes with the same label become their diagonal.
  Term(const Place& given, const Labels& all) : place{given.address, given.type} {
    for (size_t axis = 0; axis < given.rank(); ++axis) {
      if (given.shape[axis] == 1) continue;
      if (!names(labels, all[axis])) {
        labels.push_back(all[axis]);
        place.shape.push_back(given.shape[axis]);
        place.strides.push_back(0);
      }
      place.strides[axis_of(all[axis])] += given.strides[axis];
    }
  }

  size_t axis_of(uint8_t label) const { return std::ranges::find(labels, label) - labels.begin(); }

  /// With these axes, of which those that it lacks have a size of 1.
  Place viewed_as(const Labels& wanted) const {
    Place view{place.address, place.type};
    for (const uint8_t label : wanted) {
      view.shape.push_back(names(labels, label) ? place.shape[axis_of(label)] : 1);
      view.strides.push_back(names(labels, label) ? place.strides[axis_of(label)] : 0);
    }
    return view;
  }

  /// Those for which `is_wanted` holds, in the order in which they lie.
  template <class Test>
  Labels labels_where(const Test& is_wanted) const {
    Labels found;
    for (const int64_t axis : place.order()) {
      if (is_wanted(labels[axis])) found.push_back(labels[axis]);
    }
    return found;
  }

  Place place;
  Labels labels;
};

class Contraction {
 public:
  Contraction(Lowering& lowering, const kernels::Machine& machine, const Einsum::Binding& binding)
      : lowering_(lowering), machine_(machine), binding_(binding) {
    for (size_t i = 0; i < lowering.facts().size(); ++i)
      terms_.emplace_back(lowering.input(i), binding.inputs[i]);
  }

  Place result() {
    for (size_t i = 0; i < terms_.size(); ++i) sum_own_axes(i);
    while (terms_.size() > 1) {
      std::pair<size_t, size_t> best{0, 1};
      for (size_t second = 2; second < terms_.size(); ++second) {
        for (size_t first = 0; first < second; ++first) {
          if (result_size(first, second) < result_size(best.first, best.second)) best = {first, second};
        }
      }
      terms_[best.first] = multiply(best.first, best.second);
      terms_.erase(terms_.begin() + best.second);
    }
    return terms_[0].viewed_as(binding_.output);
  }

 private:
  /// By the output, or by a term other than these two.
  bool is_needed(uint8_t label, size_t first, size_t second) const {
    for (size_t i = 0; i < terms_.size(); ++i) {
      if (i != first && i != second && names(terms_[i].labels, label)) return true;
    }
    return names(binding_.output, label);
  }

  Shape sizes_of(const Labels& labels) const {
    Shape shape;
    for (const uint8_t label : labels) shape.push_back(binding_.sizes[label].value());
    return shape;
  }

  double result_size(size_t first, size_t second) const {
    double size = 1;
    for (uint8_t label = 0; label < Einsum::label_count; ++label) {
      if ((names(terms_[first].labels, label) || names(terms_[second].labels, label)) &&
          is_needed(label, first, second))
        size *= static_cast<double>(binding_.sizes[label].value());
    }
    return size;
  }

  void sum_own_axes(size_t index) {
    Term& term = terms_[index];
    PerAxis<bool> axes;
    for (const uint8_t label : term.labels) axes.push_back(!is_needed(label, index, index));
    if (std::ranges::count(axes, true) > 0)
      term = Term(reduced(lowering_, *machine_.simd, Reduce::Kind::sum, term.place, axes), term.labels);
  }

  /// Where the last axis of the output is a term's own, that term goes on the right.
  Term multiply(size_t first, size_t second) {
    if (!binding_.output.empty() && !names(terms_[second].labels, binding_.output.back()))
      std::swap(first, second);
    const Term &a = terms_[first], &b = terms_[second];
    const auto shared = [&](bool is_kept) {
      return a.labels_where([&](uint8_t label) {
        return names(b.labels, label) && is_needed(label, first, second) == is_kept;
      });
    };
    const Labels batch = shared(true), summed = shared(false);
    const Labels rows = a.labels_where([&](uint8_t label) { return !names(b.labels, label); });
    const Labels columns = b.labels_where([&](uint8_t label) { return !names(a.labels, label); });
    const Labels kept = joined(joined(batch, rows), columns);
    const Place out = lowering_.temporary(a.place.type, sizes_of(kept), row_major(kept.size()));
    if (summed.empty()) {
      emit_elements(lowering_, {binary_loop(*machine_.simd, Binary::Kind::mul, out.type),
                                {a.viewed_as(kept), b.viewed_as(kept)},
                                out});
      return {out, kept};
    }
    const auto matrices = [&](const Term& term, const Labels& down, const Labels& across) {
      Shape shape = sizes_of(batch);
      shape.push_back(element_count(sizes_of(down)));
      shape.push_back(element_count(sizes_of(across)));
      return reshaped(lowering_, term.viewed_as(joined(joined(batch, down), across)), shape);
    };
    const Term result(out, kept);
    emit_product(lowering_, machine_, matrices(a, rows, summed), matrices(b, summed, columns),
                 matrices(result, rows, columns));
    return result;
  }

  Lowering& lowering_;
  const kernels::Machine& machine_;
  const Einsum::Binding& binding_;
  std::vector<Term> terms_;
};

bool lower_einsum(Lowering& lowering, const kernels::Machine& machine, const Einsum& op) {
  const auto facts = lowering.facts();
  const Einsum::Binding binding = op.bind([&](size_t i) { return facts[i]->shape; });
  const auto is_empty = [](const Fact* fact) { return product(fact->shape).is(0); };
  // A term between two products may have every label, and a stack of matrices one axis more.
  if (std::ranges::any_of(facts, is_empty) || binding.output.size() + binding.summed.size() >= max_rank)
    return false;
  lowering.alias(0, Contraction(lowering, machine, binding).result());
  return true;
}

}  // namespace

KernelPtr compile_einsum(const Node& node, const Context& context) {
  const auto* op = node.op->as<Einsum>();
  if (op == nullptr || !can_multiply(node.output()->fact.type)) return nullptr;
  return make_kernel(
      [machine = context.machine, op](Lowering& lowering) { return lower_einsum(lowering, machine, *op); });
}

}  // namespace plait::cpu
