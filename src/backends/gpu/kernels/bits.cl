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
