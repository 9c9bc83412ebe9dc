// Memory for a model's packed weights. They are laid end to end in large blocks, so that huge pages can back
// them: that saves most of the page faults of loading, and the TLB misses of every run.
#pragma once

#include <map>
#include <memory>
#include <plait/tensor.hpp>

#include "base/memory.hpp"
#include "kernels/product/panels.hpp"

namespace plait {
struct Value;
}

namespace plait::cpu {

/// Keeps its block alive.
using Weights = std::shared_ptr<float>;

struct PackedMatrix {
  Weights panels;
  kernels::PanelForm form;
  int64_t depth = 0, columns = 0;
};

class WeightPool {
 public:
  explicit WeightPool(unsigned threads) : threads_(threads) {}

  /// Uninitialised.
  Weights allocate(int64_t floats);
  Weights zeros(int64_t floats);

  /// `groups` runs of a constant's elements, each padded with zeros to `padded` elements; all zeros for no
  /// constant.
  Weights padded(const Tensor& constant, int64_t groups, int64_t padded);

  /// A constant matrix of float32, float16 or bfloat16, or its transpose, as a product's right factor. All
  /// who ask for the same one share it. If it must stay `exact`, it is not stored as pieces.
  PackedMatrix panels(const kernels::Machine& machine, const Value& matrix, bool transposed, bool exact);

  /// As kernels::pack_in_form. Threads share a large matrix, so `pack_floats` may be called from several at
  /// once.
  void pack(const kernels::SimdTarget& simd, kernels::PanelForm form, int64_t depth, int64_t columns,
            FunctionRef<void(int64_t first, int64_t count, float* out)> pack_floats, void* out) const;

  /// The constants that a matrix is packed from, and any numbers that say how.
  using Recipe = std::pair<std::array<const Value*, 3>, std::array<int64_t, 4>>;
  /// The result of `make`, or of an earlier call with the same recipe that a kernel still holds.
  PackedMatrix shared(const Recipe& recipe, FunctionRef<PackedMatrix()> make);

  /// `packed` is the last allocation, and was made from `source`. If an equal one was made from it before, as
  /// for another branch of an If, this gives that one and takes `packed` back.
  Weights deduplicated(const Tensor& source, Weights packed, int64_t floats);

  /// Whether a product reads each table too, which saves searching its readers for every look-up. An entry
  /// that outlives its value can only cost speed.
  std::map<const Value*, bool> tied_tables;

 private:
  unsigned threads_;
  std::map<std::pair<const void*, int64_t>, Weights>
      by_source_;  // by the source's address and the packed size
  /// Its matrix has no panels, so that the entry does not keep them.
  std::map<Recipe, std::pair<std::weak_ptr<float>, PackedMatrix>> shared_;
  std::shared_ptr<Memory> block_;
  size_t used_ = 0;
  size_t total_ = 0;
};

}  // namespace plait::cpu
