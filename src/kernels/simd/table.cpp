// This target's table of inner loops.
#include "kernels/simd/vector.hpp"

namespace plait::kernels::PLAIT_TARGET {

extern const Inner table;
constexpr Inner table = {
    .name = HWY_STR(PLAIT_TARGET),
    .lanes = lanes,
    .panel_width = lanes * panel_vectors,
    .multiply = multiply,
    .multiply_thin = multiply_thin,
    .dot_rows = dot_rows,
    .activate = activate,
    .elementwise = elementwise,
    .transpose = transpose,
    .depthwise = depthwise,
    .pool = pool,
    .resample = resample,
    .sum_columns = sum_columns,
    .sum_rows = sum_rows,
    .spread_columns = spread_columns,
    .spread_rows = spread_rows,
    .softmax = softmax,
    .layer_norm = layer_norm,
    .winograd_screen = winograd_screen,
    .winograd_input = winograd_input,
    .winograd_weights = winograd_weights,
    .winograd_output = winograd_output,
};

}  // namespace plait::kernels::PLAIT_TARGET
