// Elements of any size as their bits.

INLINE ulong load_bits(GLOBAL const char *from, int offset, int bytes) {
  switch (bytes) {
    case 1: return ((GLOBAL const uchar *)from)[offset];
    case 2: return ((GLOBAL const ushort *)from)[offset];
    case 4: return ((GLOBAL const uint *)from)[offset];
    default: return ((GLOBAL const ulong *)from)[offset];
  }
}

INLINE void store_bits(ulong bits, GLOBAL char *to, int offset, int bytes) {
  switch (bytes) {
    case 1: ((GLOBAL uchar *)to)[offset] = bits; break;
    case 2: ((GLOBAL ushort *)to)[offset] = bits; break;
    case 4: ((GLOBAL uint *)to)[offset] = bits; break;
    default: ((GLOBAL ulong *)to)[offset] = bits;
  }
}

/// Of an int32 or an int64.
INLINE long load_index(GLOBAL const char *from, int offset, int bytes) {
  return bytes == 4 ? ((GLOBAL const int *)from)[offset] : ((GLOBAL const long *)from)[offset];
}

/// `kind` is element_float, element_half or element_bfloat.
INLINE float float_from_bits(uint bits, int kind) {
  return kind == element_half ? from_half((ushort)bits) : as_float(kind == element_bfloat ? bits << 16 : bits);
}

/// Rounds to the nearest, and a tie to the even one.
INLINE uint bits_from_float(float value, int kind) {
  const uint bits = as_uint(value);
  if (kind != element_bfloat) return kind == element_half ? to_half(value) : bits;
  return value != value ? bits >> 16 | 0x40 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}
