// Runs a chain of steps over large images band by band. Each image between two steps is then only a window of
// a few lines in a thread's scratch memory, which slides down as the bands go by.
#pragma once

#include <vector>

#include "backends/common/lowering.hpp"

namespace plait {

class BandChain {
 public:
  explicit BandChain(LineStep first) { steps_.push_back(std::move(first)); }

  /// True if `next` reads what the last step writes, and it pays to keep that in the cache.
  bool gains_from(const LineStep& next) const;
  void append(LineStep next) { steps_.push_back(std::move(next)); }
  size_t size() const { return steps_.size(); }

  /// The scratch memory for the windows, which lie behind what the steps use.
  size_t window_bytes() const;
  /// `step_scratch` is the most that any of its steps reserved.
  Step as_step(size_t step_scratch, int64_t threads) &&;

 private:
  static constexpr size_t most_steps = 8;

  /// Some lines of an image.
  struct Lines {
    int64_t first = 0, last = 0;
    int64_t count() const { return last - first; }
  };

  /// The most lines of this step's output that `lines` lines of the last step's output depend on.
  int64_t lines_behind(size_t step, int64_t lines) const;
  int64_t window_floats(size_t step, int64_t band) const;
  int64_t all_window_floats(int64_t band) const;
  int64_t band_lines() const;
  /// Into how many parts to cut each image; 0 if the steps had better run one after another.
  int64_t strips_for(int64_t threads) const;
  void run_in_turn(const Frame& frame) const;
  void run_strip(const Frame& frame, int64_t image, Lines strip, int64_t band, float* windows) const;

  std::vector<LineStep> steps_;
};

}  // namespace plait
