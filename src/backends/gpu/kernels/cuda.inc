// The kernels' dialect in CUDA C++: the names of opencl.inc, and what OpenCL C has built in.

#define INLINE static __device__ __forceinline__
#ifdef ROOMY
// The compiler would spill registers to fit two groups in a multiprocessor.
#define KERNEL extern "C" __global__ void __launch_bounds__(GROUP, 1)
#else
#define KERNEL extern "C" __global__ void __launch_bounds__(GROUP)
#endif
// Otherwise a pointer to the parameters would make each thread copy them.
#define PARAMETERS const __grid_constant__ struct
#define GLOBAL
#define SHARED __shared__
#define LOCAL

#define item_number() ((int)threadIdx.x)
#define place_in_grid() ((int)(blockIdx.y * gridDim.x + blockIdx.x))
#define await_group() __syncthreads()
// The value of the work-item whose number differs in the bit `distance`, among the WARP that run together.
#define WARP 32
#define shuffled(value, distance) __shfl_xor_sync(0xFFFFFFFFu, value, distance)

typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;

#define as_float __uint_as_float
#define as_uint __float_as_uint
#define atomic_cmpxchg atomicCAS
#define INFINITY as_float(0x7F800000u)
#define ULONG_MAX (~0ul)
#define M_2_SQRTPI_F 1.12837916709551257f
#define M_SQRT1_2_F 0.70710678118654752f

INLINE long clamp(long x, long low, long high) { return min(max(x, low), high); }
INLINE ulong magnitude(long x) { return x < 0 ? 0 - (ulong)x : x; }
INLINE float choose(bool condition, float yes, float no) { return condition ? yes : no; }

struct Offsets {
  int s0, s1, s2, s3;
};

INLINE Offsets make_offsets(int a, int b, int c, int d) { return {a, b, c, d}; }
INLINE Offsets operator+(Offsets a, Offsets b) { return {a.s0 + b.s0, a.s1 + b.s1, a.s2 + b.s2, a.s3 + b.s3}; }
INLINE void operator+=(Offsets &a, Offsets b) { a = a + b; }

#define EACH_LANE _Pragma("unroll") for (int i = 0; i < WIDTH; ++i)

struct alignas(16) Vector {
  Vector() = default;
  __device__ Vector(float value) { EACH_LANE lanes[i] = value; }
  float lanes[WIDTH];
};

struct Mask {
  bool lanes[WIDTH];
};

#define LANE_BY_LANE(Result, signature, lane) \
  INLINE Result signature {                   \
    Result result;                            \
    EACH_LANE result.lanes[i] = lane;         \
    return result;                            \
  }
#define OPERATOR(Result, Operand, sign) \
  LANE_BY_LANE(Result, operator sign(Operand a, Operand b), a.lanes[i] sign b.lanes[i])
#define FUNCTION(name) LANE_BY_LANE(Vector, name(Vector x), name##f(x.lanes[i]))

OPERATOR(Vector, Vector, +)
OPERATOR(Vector, Vector, -)
OPERATOR(Vector, Vector, *)
OPERATOR(Vector, Vector, /)
OPERATOR(Mask, Vector, <)
OPERATOR(Mask, Vector, <=)
OPERATOR(Mask, Vector, >)
OPERATOR(Mask, Vector, !=)
OPERATOR(Mask, Mask, ||)
FUNCTION(exp)
FUNCTION(fabs)
FUNCTION(log)
FUNCTION(sqrt)
LANE_BY_LANE(Vector, operator-(Vector x), -x.lanes[i])
LANE_BY_LANE(Vector, copysign(Vector size, Vector sign), copysignf(size.lanes[i], sign.lanes[i]))
LANE_BY_LANE(Vector, choose(Mask mask, Vector yes, Vector no), mask.lanes[i] ? yes.lanes[i] : no.lanes[i])
LANE_BY_LANE(Vector, from_lanes(const float *from), from[i])

INLINE void operator+=(Vector &a, Vector b) { a = a + b; }
INLINE void operator*=(Vector &a, Vector b) { a = a * b; }
INLINE float first_lane(Vector value) { return value.lanes[0]; }
INLINE void to_lanes(Vector value, float *to) { EACH_LANE to[i] = value.lanes[i]; }

// One instruction moves 16 bytes only if they are aligned.
INLINE bool is_aligned(const float *at) { return (ulong)at % 16 == 0; }
INLINE Vector load_aligned(const float *from) { return *(const Vector *)from; }
INLINE Vector load_vector(const float *from) { return is_aligned(from) ? load_aligned(from) : from_lanes(from); }

INLINE void store_vector(Vector value, float *to) {
  if (!is_aligned(to)) return to_lanes(value, to);
  *(Vector *)to = value;
}

INLINE void copy_words(const uint *from, uint *to) { store_vector(load_vector((const float *)from), (float *)to); }
