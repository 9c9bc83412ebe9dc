// The functions of CUDA's driver, which are looked up at run time so that plait builds and starts without
// them, and their errors. The tests' stand-in for the driver is compiled against NVIDIA's own declarations.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

namespace plait::gpu::cuda {

using Result = int;
using Address = uint64_t;
using ContextHandle = struct CUctx_st*;
using ModuleHandle = struct CUmod_st*;
using FunctionHandle = struct CUfunc_st*;
using StreamHandle = struct CUstream_st*;
using EventHandle = struct CUevent_st*;
using GraphHandle = struct CUgraph_st*;
using NodeHandle = struct CUgraphNode_st*;
using ReadyGraphHandle = struct CUgraphExec_st*;

inline constexpr Result success = 0, not_ready = 600;

/// One side of CUDA_MEMCPY2D.
struct CopySide {
  static constexpr unsigned on_host = 1, on_device = 2;

  size_t x = 0, y = 0;
  unsigned type = 0;
  std::byte* host = nullptr;
  Address device = 0;
  void* array = nullptr;
  size_t pitch = 0;
};

struct RowsCopy {
  CopySide from, to;
  size_t bytes, rows;
};

/// CUDA_KERNEL_NODE_PARAMS_v2.
struct KernelNode {
  FunctionHandle function;
  unsigned grid[3], block[3];
  unsigned shared_bytes = 0;
  void** arguments;
  void *extra = nullptr, *kernel = nullptr, *context = nullptr;
};

// Each has its name, the suffix of its symbol, and its parameters.
#define PLAIT_CUDA_FUNCTIONS(each)                                                                           \
  each(cuCtxPopCurrent, "_v2", ContextHandle*);                                                              \
  each(cuCtxPushCurrent, "_v2", ContextHandle);                                                              \
  each(cuCtxSynchronize, "", void);                                                                          \
  each(cuDeviceGet, "", int*, int);                                                                          \
  each(cuDeviceGetAttribute, "", int*, int, int);                                                            \
  each(cuDeviceGetCount, "", int*);                                                                          \
  each(cuDeviceGetName, "", char*, int, int);                                                                \
  each(cuDevicePrimaryCtxRetain, "", ContextHandle*, int);                                                   \
  each(cuEventCreate, "", EventHandle*, unsigned);                                                           \
  each(cuEventDestroy, "_v2", EventHandle);                                                                  \
  each(cuEventElapsedTime, "", float*, EventHandle, EventHandle);                                            \
  each(cuEventQuery, "", EventHandle);                                                                       \
  each(cuEventRecord, "", EventHandle, StreamHandle);                                                        \
  each(cuEventSynchronize, "", EventHandle);                                                                 \
  each(cuFuncGetAttribute, "", int*, int, FunctionHandle);                                                   \
  each(cuGetErrorName, "", Result, const char**);                                                            \
  each(cuGraphAddKernelNode, "_v2", NodeHandle*, GraphHandle, const NodeHandle*, size_t, const KernelNode*); \
  each(cuGraphCreate, "", GraphHandle*, unsigned);                                                           \
  each(cuGraphDestroy, "", GraphHandle);                                                                     \
  each(cuGraphExecDestroy, "", ReadyGraphHandle);                                                            \
  each(cuGraphInstantiateWithFlags, "", ReadyGraphHandle*, GraphHandle, uint64_t);                           \
  each(cuGraphLaunch, "", ReadyGraphHandle, StreamHandle);                                                   \
  each(cuInit, "", unsigned);                                                                                \
  each(cuLaunchKernel, "", FunctionHandle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,       \
       unsigned, StreamHandle, void**, void**);                                                              \
  each(cuMemAlloc, "_v2", Address*, size_t);                                                                 \
  each(cuMemFree, "_v2", Address);                                                                           \
  each(cuMemFreeHost, "", void*);                                                                            \
  each(cuMemHostAlloc, "", void**, size_t, unsigned);                                                        \
  each(cuMemcpy2DAsync, "_v2", const RowsCopy*, StreamHandle);                                               \
  each(cuMemcpyDtoDAsync, "_v2", Address, Address, size_t, StreamHandle);                                    \
  each(cuMemcpyDtoHAsync, "_v2", void*, Address, size_t, StreamHandle);                                      \
  each(cuMemcpyHtoDAsync, "_v2", Address, const void*, size_t, StreamHandle);                                \
  each(cuModuleGetFunction, "", FunctionHandle*, ModuleHandle, const char*);                                 \
  each(cuModuleLoadData, "", ModuleHandle*, const void*);                                                    \
  each(cuModuleUnload, "", ModuleHandle);                                                                    \
  each(cuStreamCreate, "", StreamHandle*, unsigned);                                                         \
  each(cuStreamDestroy, "_v2", StreamHandle);                                                                \
  each(cuStreamSynchronize, "", StreamHandle);                                                               \
  each(cuStreamWaitEvent, "", StreamHandle, EventHandle, unsigned)

struct Api {
  int version;  ///< the newest CUDA that the driver supports: 12040 is 12.4
#define PLAIT_CUDA_DECLARE(name, suffix, ...) \
  Result (*name)(__VA_ARGS__)  // NOLINT(bugprone-macro-parentheses)
  PLAIT_CUDA_FUNCTIONS(PLAIT_CUDA_DECLARE);
#undef PLAIT_CUDA_DECLARE
};

/// The newest CUDA that the driver supports, or a DeviceError if that will not do. It starts nothing.
int driver_version();
/// Opens and starts the driver, or throws DeviceError. One thread at a time may call it.
void open_driver();
/// Once the driver is open.
const Api& api();

/// Throws a DeviceError that names the call and the result and says what to do, unless it is success.
void check(Result result, std::string_view call);

#define PLAIT_CU(function, ...) check(api().function(__VA_ARGS__), #function)

/// Makes a context this thread's for a while. The program's own, such as PyTorch's, then comes back.
class Current {
 public:
  explicit Current(ContextHandle context);
  ~Current();
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;
};

struct DeviceBytes;
struct PinnedBytes;

/// It does nothing in a forked child.
struct Release {
  void operator()(DeviceBytes* memory) const;
  void operator()(PinnedBytes* memory) const;
  void operator()(ModuleHandle module) const;
  void operator()(StreamHandle stream) const;
  void operator()(EventHandle event) const;
  void operator()(GraphHandle graph) const;
  void operator()(ReadyGraphHandle graph) const;

  ContextHandle context = nullptr;
};

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Release>;

/// Calls a function that makes an object in its first parameter. The context is current.
#define PLAIT_CU_MAKE(context, function, ...) make(context, api().function, #function, __VA_ARGS__)

template <class Handle, class... Parameters, class... Arguments>
Owned<Handle> make(ContextHandle context, Result (*function)(Handle*, Parameters...), std::string_view name,
                   Arguments... arguments) {
  Handle made = nullptr;
  check(function(&made, arguments...), name);
  return Owned<Handle>(made, {context});
}

}  // namespace plait::gpu::cuda
