// Strided copies, and the gathers.

/// Sets the offset that a list of indices picks, or reports one that is out of range and returns false.
INLINE bool pick(const struct Move *p, GLOBAL struct Common *common, int site, GLOBAL const char *indices,
                 int first, int *offset) {
  long bad_index = 0;
  int bad_size = -1;
  *offset = 0;
  FOR_FEW(axis, p->depth, most_axes) {
    const int at = first + axis * p->index_step, size = p->sizes[axis];
    const long index = load_index(indices, at, p->index_bytes);
    if (index >= -size && index < size) {
      *offset += (int)(index < 0 ? index + size : index) * p->steps[axis];
    } else {
      bad_index = index;
      bad_size = size;
    }
  }
  if (bad_size >= 0) report(common, site, fault_index, bad_index, bad_size);
  return bad_size < 0;
}

KERNEL move(PARAMETERS Move p, COMMON, OPERAND(data), OPERAND(indices), OPERAND(out)) {
  const Offsets steps = moves(1, p.walk.steps);
  FOR_UNITS(unit, p.walk.units) {
    int count;
    Offsets at = locate(&p.walk, unit, &count);
    int picked = 0;
#pragma unroll 1
    for (int lane = 0; lane < count; ++lane, at += steps) {
      const bool has_new_indices = p.depth > 0 && (lane == 0 || steps.s1 != 0);
      if (has_new_indices && !pick(&p, common, site, AT(char, indices), at.s1, &picked)) return;
      if (count == WIDTH && p.bytes == 4 && steps.s0 == 1 && steps.s1 == 0 && steps.s2 == 1) {
        copy_words(AT(uint, data) + at.s0 + picked, AT(uint, out) + at.s2);
        break;
      }
      store_bits(load_bits(AT(char, data), at.s0 + picked, p.bytes), AT(char, out), at.s2, p.bytes);
    }
  }
}
