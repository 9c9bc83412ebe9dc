// Elements of any size as their bits.

INLINE ulong load_bits(global const char *from, int offset, int bytes) {
  switch (bytes) {
    case 1: return ((global const uchar *)from)[offset];
    case 2: return ((global const ushort *)from)[offset];
    case 4: return ((global const uint *)from)[offset];
    default: return ((global const ulong *)from)[offset];
  }
}

INLINE void store_bits(ulong bits, global char *to, int offset, int bytes) {
  switch (bytes) {
    case 1: ((global uchar *)to)[offset] = bits; break;
    case 2: ((global ushort *)to)[offset] = bits; break;
    case 4: ((global uint *)to)[offset] = bits; break;
    default: ((global ulong *)to)[offset] = bits;
  }
}
