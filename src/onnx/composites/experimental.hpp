// The two experimental operators that FusedGemm also names as activations.
#pragma once

#include "onnx/composites/formula_builder.hpp"

namespace plait::onnx {

/// alpha * function(beta * x), for ScaledTanh and ParametricSoftplus.
Value* scaled_around(const FormulaBuilder& make, std::string_view function, Value* x, float alpha,
                     float beta);

}  // namespace plait::onnx
