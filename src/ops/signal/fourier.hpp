// DFT and STFT. A signal's last axis holds a real number, or a real and an imaginary part. Each has a second
// output that the reader adds and nothing reads: it is the reference kernel's workspace.
#pragma once

#include "graph/op.hpp"

namespace plait {

/// Inputs: signal, optional length, optional axis.
struct Dft final : Op {
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::sensitive; }
  InputUse input_use(size_t index) const override;

  Dim default_length(Dim size) const;

  bool inverse = false, one_sided = false;
};

/// Inputs: signal [batch, samples, 1 or 2], step, optional window, optional frame length.
struct Stft final : Op {
  PLAIT_OP_RULES;
  Continuity continuity() const override { return Continuity::sensitive; }
  InputUse input_use(size_t index) const override;

  bool one_sided = true;
};

}  // namespace plait
