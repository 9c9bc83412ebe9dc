// Picks rows of a table of quantised weights, which lies as the file has it: see GatherBlocks.

INLINE int level_at(GLOBAL const uchar *bytes, uint index, uint bits) {
  const uint in_a_byte = 8 / bits;
  return bytes[index / in_a_byte] >> (index & (in_a_byte - 1)) * bits & ((1 << bits) - 1);
}

KERNEL look_up(PARAMETERS LookUp p, COMMON, OPERAND(table), OPERAND(indices), OPERAND(scales), OPERAND(zeros),
               OPERAND(out)) {
  FOR_UNITS(unit, p.units) {
    const long blocks = (p.width + p.block - 1) / p.block;
    int pick = unit;
    const int column = peel(&pick, p.width), within = peel(&pick, p.rows_of_a_pick), block = column / p.block;
    const long index = load_index(AT(char, indices), pick, p.index_bytes);
    if (index < -p.choices || index >= p.choices) {
      report(common, site, fault_index, index, p.choices);
      return;
    }
    const long row = (index < 0 ? index + p.choices : index) * p.rows_of_a_pick + within;
    const int zero = HAS(zeros) ? level_at(AT(uchar, zeros) + row * ((blocks * p.bits + 7) >> 3), block, p.bits)
                                : 1 << (p.bits - 1);
    const int level = level_at(AT(uchar, table) + row * (((long)p.width * p.bits + 7) >> 3), column, p.bits);
    AT(float, out)[unit] = (level - zero) * AT(float, scales)[row * blocks + block];
  }
}
