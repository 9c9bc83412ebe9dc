#include "plan/specialise/bands.hpp"

#include <array>
#include <cstring>
#include <numeric>

#include "kernels/loops.hpp"

namespace plait {
namespace {

using kernels::Slide;

kernels::Rows line_of(const Frame& frame, const LineStep::Images& images, int64_t image, int64_t line) {
  return {frame.at(images.address) + image * images.image_stride + line * images.line_stride,
          images.pixel_stride};
}

bool outgrows_cache(const LineStep& step, int64_t threads) {
  return step.images * step.out.image_stride / threads > step.cache / 4;
}

}  // namespace

bool BandChain::gains_from(const LineStep& next) const {
  constexpr int64_t fewest_lines = 8;
  const LineStep& last = steps_.back();
  if (size() == most_steps || next.in != last.out || next.height.input != last.height.output) return false;
  int64_t weights = next.weights;
  for (const LineStep& step : steps_) weights += step.weights;
  // A window of a good part of the image saves nothing.
  const int64_t span = (next.height.kernel - 1) * next.height.dilation + next.height.stride;
  return outgrows_cache(last, 1) && weights <= next.cache / 4 && next.height.output >= fewest_lines &&
         span <= next.height.input / 4;
}

int64_t BandChain::lines_behind(size_t step, int64_t lines) const {
  for (size_t reader = size() - 1; reader > step; --reader) {
    const Slide& height = steps_[reader].height;
    lines = std::min(height.input, (lines - 1) * height.stride + (height.kernel - 1) * height.dilation + 1);
  }
  return lines;
}

int64_t BandChain::window_floats(size_t step, int64_t band) const {
  return round_up(lines_behind(step, band) * steps_[step].out.line_stride, kernels::cache_line);
}

int64_t BandChain::all_window_floats(int64_t band) const {
  int64_t floats = 0;
  for (size_t step = 0; step + 1 < size(); ++step) floats += window_floats(step, band);
  return floats;
}

int64_t BandChain::band_lines() const {
  constexpr int64_t most_lines = 16;
  int64_t band = 1;
  while (band < most_lines && all_window_floats(band + 1) <= steps_.back().cache / 2) ++band;
  return band;
}

size_t BandChain::window_bytes() const { return all_window_floats(band_lines()) * sizeof(float); }

int64_t BandChain::strips_for(int64_t threads) const {
  const auto is_large = [&](const LineStep& step) { return outgrows_cache(step, threads); };
  if (size() == 1 || std::none_of(steps_.begin(), steps_.end() - 1, is_large)) return 0;
  const auto work_for = [&](int64_t lines) {
    constexpr double terms_per_store = 16;
    double work = 0;
    for (size_t step = 0; step < size(); ++step) {
      work += static_cast<double>(lines_behind(step, lines) * steps_[step].out.line_stride) *
              (static_cast<double>(steps_[step].terms) + terms_per_store);
    }
    return work;
  };
  // A run stops only between strips, so each takes some milliseconds at most.
  constexpr double most_strip_work = 3e8;
  const int64_t lines = steps_.back().height.output;
  const double needed = work_for(lines);
  if (needed / most_strip_work >= static_cast<double>(lines)) return 0;
  const int64_t strips = round_up(static_cast<int64_t>(needed / most_strip_work) + 1,
                                  threads / std::gcd(threads, steps_.back().images));
  // Neighbouring strips both compute the lines at their border; an eighth more work undoes the gain.
  return strips <= lines && static_cast<double>(strips) * work_for(ceil_div(lines, strips)) <= needed * 9 / 8
             ? strips
             : 0;
}

void BandChain::run_in_turn(const Frame& frame) const {
  for (const LineStep& step : steps_) {
    step.run(frame, {.is_whole = true,
                     .images = step.images,
                     .height = step.height,
                     .in = line_of(frame, step.in, 0, 0),
                     .out = line_of(frame, step.out, 0, 0)});
  }
}

void BandChain::run_strip(const Frame& frame, int64_t image, Lines strip, int64_t band,
                          float* windows) const {
  const size_t last = size() - 1;
  std::array<float*, most_steps> window{windows};
  for (size_t step = 0; step < last; ++step) window[step + 1] = window[step] + window_floats(step, band);
  // By step: the lines of its output that its window holds, and those that it has yet to compute.
  std::array<Lines, most_steps> held{}, missing{};
  const auto line_in_window = [&](size_t step, int64_t line) {
    const LineStep::Images& out = steps_[step].out;
    return kernels::Rows{window[step] + (line - held[step].first) * out.line_stride, out.pixel_stride};
  };

  for (int64_t top = strip.first; top < strip.last; top += band) {
    missing.fill({});
    missing[last] = {top, std::min(top + band, strip.last)};
    for (size_t step = last; step > 0 && missing[step].count() > 0; --step) {
      const auto [first, height] = steps_[step].height.part(missing[step].first, missing[step].count());
      const int64_t kept = std::clamp<int64_t>(held[step - 1].last - first, 0, height.input);
      if (kept > 0) {
        std::memmove(window[step - 1], line_in_window(step - 1, first).data,
                     kept * steps_[step - 1].out.line_stride * sizeof(float));
      }
      held[step - 1] = {first, first + height.input};
      missing[step - 1] = {first + kept, first + height.input};
    }
    for (size_t index = 0; index <= last; ++index) {
      const LineStep& step = steps_[index];
      const Lines lines = missing[index];
      if (lines.count() == 0) continue;
      const auto [first, height] = step.height.part(lines.first, lines.count());
      step.run(frame,
               {.first_image = image,
                .first_line = lines.first,
                .height = height,
                .in = index == 0 ? line_of(frame, step.in, image, first) : line_in_window(index - 1, first),
                .out = index == last ? line_of(frame, step.out, image, lines.first)
                                     : line_in_window(index, lines.first)});
    }
  }
}

Step BandChain::as_step(size_t step_scratch, int64_t threads) && {
  const int64_t strips = strips_for(threads);
  if (strips == 0) return [chain = std::move(*this)](const Frame& frame) { chain.run_in_turn(frame); };
  const int64_t band = band_lines();
  return [chain = std::move(*this), strips, band, step_scratch](const Frame& frame) {
    const LineStep& last = chain.steps_.back();
    const auto border = [&](int64_t strip) { return strip * last.height.output / strips; };
    frame.parallel.for_each(last.images * strips, [&](int64_t task, std::byte* scratch) {
      chain.run_strip({frame.buffers, Parallel::alone(scratch)}, task / strips,
                      {border(task % strips), border(task % strips + 1)}, band,
                      reinterpret_cast<float*>(scratch + step_scratch));
    });
  };
}

}  // namespace plait
