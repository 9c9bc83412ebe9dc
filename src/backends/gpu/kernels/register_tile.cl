// A product's tile for a CPU: its caches do the sharing, and the padding is read from `zeros`.

/// Adds `count` steps, from the panel's step `begin` on.
INLINE void accumulate(const struct Product *p, Vector *sums, GLOBAL const float **rows, GLOBAL const float *panel,
                       int begin, int count) {
#pragma unroll 4
  for (size_t k = 0; k < (size_t)count; ++k) {
    const Vector right =
        BITS == 32 ? load_vector(panel + (begin + k) * PANEL) : weights_at(&p->right, panel, begin + k);
    EACH_ROW(i) sums[i] += rows[i][k] * right;
  }
}

INLINE void sum_tile(const struct Product *p, GLOBAL const float *left, GLOBAL const float *panel,
                     GLOBAL const float *zeros, int first, Vector *sums, Vector *totals) {
  const struct Images *in = &p->left;
  Corner corners[ROWS];
  GLOBAL const float *rows[ROWS];
  EACH_ROW(i) corners[i] = corner_of(p, first + i);
  if (p->is_plain) {
    for (int done = 0; done < in->channels; done += LONGEST_RUNNING_SUM) {
      if (done > 0) carry(sums, totals);
      EACH_ROW(i) rows[i] = left + corners[i].x * in->width.step + done;
      accumulate(p, sums, rows, panel, done, min(in->channels - done, LONGEST_RUNNING_SUM));
    }
    return;
  }
  // Away from the sides, a line of taps may be one run of memory. That matters where channels are few.
  bool is_one_run = in->width.dilation == 1 && in->width.step == in->channels;
  EACH_ROW(i) is_one_run &= corners[i].x >= 0 && corners[i].x + in->width.taps <= in->width.input;
  const int runs = is_one_run ? 1 : in->width.taps;
  const int length = is_one_run ? in->width.taps * in->channels : in->channels;
  int step = 0, terms = 0;
  for (int y = 0; y < in->height.taps; ++y) {
    for (int x = 0; x < runs; ++x) {
      const int down = y * in->height.dilation, across = x * in->width.dilation;
      for (int done = 0; done < length; done += zero_count) {
        EACH_ROW(i) {
          rows[i] = reads_image(in, corners[i], down, across)
                        ? left + pixel_offset(in, corners[i], down, across) + done
                        : zeros;
        }
        const int count = min(length - done, (int)zero_count);
        accumulate(p, sums, rows, panel, step, count);
        step += count;
        terms += count;
        if (terms < LONGEST_RUNNING_SUM) continue;
        carry(sums, totals);
        terms = 0;
      }
    }
  }
}
