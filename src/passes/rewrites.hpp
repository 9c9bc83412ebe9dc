// Every group of rewrites. Each is defined in the file of its name.
#pragma once

#include "passes/rewrite.hpp"

namespace plait::passes {

Rewrites remove_no_ops();
Rewrites merge_transposes();
Rewrites simplify_reshapes();
Rewrites simplify_shape_arithmetic();
Rewrites gather_as_slice();
Rewrites remove_mask_expansion();

Rewrites keep_weights_packed();
Rewrites stay_quantized();
/// Does for a Split, which has several outputs and so is no Rewrite, what those do. False if it does not
/// apply.
bool split_integers(Graph& graph, Node& node);
Rewrites multiply_as_qlinear();  // in multiply_integers.cpp
Rewrites multiply_integers();

Rewrites fuse_silu();
Rewrites fuse_hard_swish();
Rewrites fuse_gelu();
Rewrites fuse_layer_norm();
Rewrites fuse_attention();
Rewrites share_key_heads();
Rewrites fuse_rotary();
Rewrites fuse_conv_affine();
Rewrites fuse_conv_padding();
Rewrites pool_before_conv();

}  // namespace plait::passes
