// What convolution and matrix products share: packing the right factor, the product's step, and finishing a
// Fused node.
#pragma once

#include "backends/common/fused.hpp"
#include "backends/gpu/ops/weights.hpp"
#include "base/function_ref.hpp"

namespace plait::gpu {

/// A stack of matrices [batch..., depth, columns] that a run computes, as [batch..., 1, panels of all of it].
/// `routine` is that of Source::pack.
Place pack(Lowering& lowering, const Routine& routine, const Place& matrices, int64_t panel);

/// Where a core's result goes, and what happens to it on the way. The places have the result's shape.
struct Target {
  Place out, residual;  ///< the second may have no address
  kernels::Activation activation;
  float scale = 1;
  std::optional<float> fill;  ///< attention's

  /// For places that are matrices in their last two axes.
  parameters::Epilogue epilogue() const;
  /// The same with the places reshaped, which their strides must allow, from [rows..., columns] in that
  /// order.
  Target viewed(const Order& order, const Shape& shape) const;
};

/// Calls `emit_core` with a target that is evenly spaced rows in `order`. A residual that does not suit is
/// left, with the activation, to a second step of `arithmetic`.
void finish(Lowering& lowering, const std::optional<Routine>& arithmetic,
            const kernels::Activation& activation, const Shape& core_shape, const Order& order,
            FunctionRef<void(const Target&)> emit_core);

/// The routine that `finish` and a prologue need for this node, if any.
std::optional<Routine> arithmetic_for(const Node& node, const Context& context);

/// One product for each matrix of the target, which is [batch..., rows, columns].
struct ProductStep {
  Operand left, right, bias;
  parameters::Images rows;                   ///< how the left factor's lie
  std::optional<parameters::Panels> panels;  ///< how the right factor lies, unless `pack` has made it
  bool is_plain;
  Place left_batch, right_batch;  ///< strides, which broadcast to the target's batch axes
  Target target;
};

/// A matrix whose rows are whole, as images.
parameters::Images plain_rows(int64_t rows, int64_t depth, int64_t row_step);

/// Shares out the rows and columns of `batches` products among work-groups.
void cut_into_tiles(parameters::Product& product, const Routine& routine, int64_t batches);
void cut_into_tiles(parameters::Attention& attention, const Variant& variant, int64_t batches);

/// The launches of a product in which a work-group sums `part_depth` steps: all, or a multiple of 32.
std::vector<parameters::Product> stages_of(parameters::Product product, int64_t part_depth);

/// The room that the first of those launches needs for its parts.
int64_t floats_for_parts(const parameters::Product& first, const Variant& variant);

/// `routine` is that of Source::product; or for one plain product, that of Source::thin.
void emit_product(Lowering& lowering, const Routine& routine, std::string_view name, const ProductStep& step);

/// The axes before a matrix's two.
Place batch_of(const Place& matrices);

}  // namespace plait::gpu
