// Builds the IR from a parsed graph whose functions have been inlined.
#pragma once

#include "onnx/format/decoder.hpp"
#include "onnx/import/import.hpp"

namespace plait::onnx {

/// Fills the model's graph and declarations. Its `ir_version` must be set.
void build_graph(const GraphProto& source, const ImportOptions& options, Decoder& decoder,
                 ImportedModel& model);

}  // namespace plait::onnx
