/* What the accelerator computes. */
#include <math.h>
#include <string.h>

#include "example.h"

enum { Y = MAX_RANK - 2, X = MAX_RANK - 1 };

/* Of the element whose index is `position` along the first `axes` axes, and 0 along the rest. */
static float* element(const Operand* operand, const plait_plugin_pointer* buffers, const int64_t* position,
                      int axes) {
  float* found = (float*)address_of(buffers[operand->buffer]);
  for (int axis = 0; axis < axes; ++axis) found += position[axis] * operand->strides[axis];
  return found;
}

/* Which of a window's taps lie below `end`: the first so many. */
static int64_t taps_before(const WindowAxis* axis, int64_t start, int64_t end) {
  const int64_t taps = end > start ? (end - start - 1) / axis->dilation + 1 : 0;
  return taps < axis->kernel ? taps : axis->kernel;
}

static float pool(const Instruction* instruction, const float* image, int64_t y, int64_t x) {
  const Operand* input = &instruction->a;
  const WindowAxis *rows = &instruction->window[0], *columns = &instruction->window[1];
  const int64_t top = y * rows->stride - rows->pad_begin, left = x * columns->stride - columns->pad_begin;
  double result = instruction->opcode == MAX_POOL ? -INFINITY : 0, count = 0;
  for (int64_t i = taps_before(rows, top, 0); i < taps_before(rows, top, input->shape[Y]); ++i) {
    const float* row = image + (top + i * rows->dilation) * input->strides[Y];
    for (int64_t j = taps_before(columns, left, 0); j < taps_before(columns, left, input->shape[X]); ++j) {
      const double value = row[left + j * columns->dilation];
      if (instruction->opcode == MAX_POOL && (value > result || isnan(value))) result = value;
      if (instruction->opcode == AVERAGE_POOL) result += value;
      if (instruction->opcode == LP_POOL) result += pow(fabs(value), (double)instruction->power);
      ++count;
    }
  }
  if (instruction->counts_padding) {
    count = (double)taps_before(rows, top, input->shape[Y] + rows->pad_end) *
            (double)taps_before(columns, left, input->shape[X] + columns->pad_end);
  }
  if (instruction->opcode == AVERAGE_POOL) result /= count;
  if (instruction->opcode == LP_POOL) result = pow(result, 1 / (double)instruction->power);
  return (float)result;
}

static void execute_row(const Instruction* instruction, const plait_plugin_pointer* buffers,
                        const int64_t* position) {
  const bool is_pooling = instruction->opcode != RELU && instruction->opcode != ADD;
  const float* a = element(&instruction->a, buffers, position, is_pooling ? Y : X);
  const float* b = instruction->opcode == ADD ? element(&instruction->b, buffers, position, X) : NULL;
  float* result = element(&instruction->result, buffers, position, X);
  const int64_t width = instruction->result.shape[X];
  /* The last vector runs past the width, into the padding that the device has declared. */
  for (int64_t first = 0; first < width; first += LANES) {
    float vector[LANES];
    for (int64_t x = first; x < first + LANES; ++x) {
      if (is_pooling) {
        vector[x - first] = x < width ? pool(instruction, a, position[Y], x) : 0;
      } else if (b != NULL) {
        vector[x - first] = a[x * instruction->a.strides[X]] + b[x * instruction->b.strides[X]];
      } else {
        vector[x - first] = a[x] < 0 ? 0 : a[x];
      }
    }
    memcpy(result + first, vector, sizeof vector);
  }
}

void execute(const Instruction* instruction, const plait_plugin_pointer* buffers) {
  int64_t position[MAX_RANK] = {0};
  for (int axis = Y; axis >= 0;) {
    execute_row(instruction, buffers, position);
    for (axis = Y; axis >= 0 && ++position[axis] == instruction->result.shape[axis]; --axis)
      position[axis] = 0;
  }
}
