// A window over each channel on its own: depthwise convolution, or with POOL defined, pooling. Neighbouring
// pixels share the loads of the weights and the arithmetic on addresses.

#define EACH_PIXEL(pixel) _Pragma("unroll") for (int pixel = 0; pixel < window_pixels; ++pixel)

/// How many of a window's taps along one axis count in an average.
INLINE int counted_taps(const struct Slide *slide, int position, bool with_padding) {
  const int first = with_padding ? -slide->pad_begin : 0;
  const int end = slide->input + (with_padding ? slide->pad_end : 0);
  int count = 0;
  for (int tap = 0; tap < slide->taps; ++tap) {
    const int source = position * slide->stride - slide->pad_begin + tap * slide->dilation;
    count += is_inside(source - first, end - first);
  }
  return count;
}

KERNEL window(PARAMETERS Window p, COMMON, OPERAND(in), OPERAND(weights), OPERAND(bias), OPERAND(residual),
              OPERAND(out)) {
  const struct Slide *height = &p.in.height, *width = &p.in.width;
  FOR_UNITS(unit, p.units) {
    int line = unit;
    const int channel = peel(&line, p.vectors) * WIDTH;
    const int x = peel(&line, p.runs) * window_pixels;
    int image = line;
    const int y = peel(&image, height->output);
    const int count = p.in.channels - channel;
    GLOBAL const float *in = AT(float, in) + image * p.in.image_step + channel;

    Vector sums[window_pixels], done[window_pixels];
#ifdef POOL
    const bool is_sum = p.pooling != pool_max;
    EACH_PIXEL(i) sums[i] = is_sum ? 0 : -INFINITY;
#else
    const bool is_sum = true;
    EACH_PIXEL(i) sums[i] = 0;
    GLOBAL const float *weights = AT(float, weights) + channel * height->taps * width->taps;
#endif
    EACH_PIXEL(i) done[i] = 0;
    int terms = 0;
    for (int down = 0; down < height->taps; ++down) {
      const int source_y = y * height->stride - height->pad_begin + down * height->dilation;
      if (!is_inside(source_y, height->input)) continue;
      for (int across = 0; across < width->taps; ++across) {
        EACH_PIXEL(i) {
          const int source_x = (x + i) * width->stride - width->pad_begin + across * width->dilation;
          if (!is_inside(source_x, width->input)) continue;
          const Vector value = load(in + source_y * height->step + source_x * width->step, 1, count);
#ifdef POOL
          sums[i] = p.pooling == pool_max ? LARGER(sums[i], value) : sums[i] + value;
#else
          sums[i] += value * load_vector(weights + (down * width->taps + across) * WIDTH);
#endif
        }
        terms += is_sum;
        if (terms < LONGEST_RUNNING_SUM) continue;
        terms = 0;
        EACH_PIXEL(i) {
          done[i] += sums[i];
          sums[i] = 0;
        }
      }
    }

    EACH_PIXEL(i) done[i] = is_sum ? done[i] + sums[i] : sums[i];
    const int pixel = line * width->output + x;
    GLOBAL float *out = AT(float, out) + channel;
#ifndef POOL
    const Vector bias = HAS(bias) ? load(AT(float, bias) + channel, 1, count) : (Vector)(0);
    GLOBAL const float *residual =
        HAS(residual) ? AT(float, residual) + channel * p.epilogue.residual_column_step : 0;
#endif
#pragma unroll 1
    for (int i = 0; i < min(width->output - x, (int)window_pixels); ++i) {
#ifdef POOL
      if (p.pooling != pool_max) {
        const bool padded = p.pooling == pool_average_with_padding;
        const float cells = (float)counted_taps(height, y, padded) * counted_taps(width, x + i, padded);
        done[i] = divided(done[i], (Vector)(cells));
      }
      store(done[i], out + (pixel + i) * p.epilogue.out_row_step, 1, count);
#else
      finish(&p.epilogue, done[i], bias, residual, out, pixel + i, count);
#endif
    }
  }
}
