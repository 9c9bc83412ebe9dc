// The kernels' dialect in OpenCL C. cuda.inc has the same names.

#ifdef __clang__
// Unrolling is only a hint, and some drivers print this warning even when told to print none.
#pragma clang diagnostic ignored "-Wpass-failed"
#endif

// A function is inlined so that it reads the parameters in place, and its vectors stay in registers.
#define INLINE static inline __attribute__((always_inline))
// Some drivers compile again for each size of work-group, so it is fixed.
#define KERNEL kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void
#define PARAMETERS const struct
#define GLOBAL global
// SHARED declares a work-group's own memory, and LOCAL points into it. A group of one needs no local memory.
#if GROUP > 1
#define SHARED local
#define LOCAL local
#else
#define SHARED
#define LOCAL
#endif

#define item_number() ((int)get_local_id(0))
#define place_in_grid() ((int)(get_group_id(1) * get_num_groups(0) + get_group_id(0)))
#define await_group() barrier(CLK_LOCAL_MEM_FENCE)

typedef int4 Offsets;
#define make_int4(x, y, z, w) ((int4)(x, y, z, w))
#define make_offsets make_int4

#define EACH_LANE _Pragma("unroll") for (int i = 0; i < WIDTH; ++i)

#define PASTE(a, b) a##b
#define JOIN(a, b) PASTE(a, b)
typedef JOIN(float, WIDTH) Vector;
// The first three are for global memory, and the next two for a work-item's own array.
#define load_vector(from) JOIN(vload, WIDTH)(0, from)
#define store_vector(value, to) JOIN(vstore, WIDTH)(value, 0, to)
#define load_aligned load_vector
#define from_lanes load_vector
#define to_lanes store_vector
#define is_aligned(at) true
#define copy_words(from, to) store_vector(load_vector(from), to)
#define first_lane(value) ((value).s0)
// Lane by lane, or between two floats.
#define choose(condition, yes, no) ((condition) ? (yes) : (no))

// Of a long, as a ulong.
#define magnitude abs
INLINE float from_half(ushort bits) { return vload_half(0, (const half *)&bits); }
INLINE ushort to_half(float value) {
  ushort bits;
  vstore_half_rte(value, 0, (half *)&bits);
  return bits;
}
