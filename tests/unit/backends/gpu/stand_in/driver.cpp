// A stand-in for libcuda, compiled against NVIDIA's declarations. It runs kernels on the host, and does
// queued work only when somebody waits for it. The variables that begin with `stand_in_` are for the tests.
#include <cuda.h>
#include <dlfcn.h>
#include <elf.h>
#include <sys/mman.h>
#include <unistd.h>

#include <bit>
#include <chrono>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "threads.hpp"

extern "C" {
int stand_in_version = 12040, stand_in_devices = 1, stand_in_capability = 80, stand_in_multiprocessors = 16;
int stand_in_largest_allocation = 1 << 30;
/// The call at which this reaches 0 fails, and leaves its name.
int stand_in_countdown = 0;
const char* stand_in_failed = "";
int stand_in_kernel_launches = 0, stand_in_graph_launches = 0, stand_in_retains = 0, stand_in_modules = 0;
int stand_in_allocations = 0, stand_in_events = 0, stand_in_launching_thread = 0;
/// In bytes, between the host and the device, and within the device.
int stand_in_copied = 0, stand_in_copied_within = 0;
}

using Work = std::function<void()>;

struct CUctx_st {};
struct CUmod_st {
  void* library;
};
struct CUstream_st {
  std::deque<Work> work;
  size_t done = 0;
};
struct CUevent_st {
  std::weak_ptr<CUstream_st> stream;
  size_t position = 0;
  std::shared_ptr<std::chrono::steady_clock::time_point> time;
};
struct CUgraph_st {
  std::deque<Work> nodes;
};
struct CUgraphExec_st : CUgraph_st {};

namespace {

std::mutex mutex;  // held through every call
pid_t starter = 0;
CUctx_st primary;
thread_local int context_depth = 0;
std::map<const char*, size_t> device_blocks, pinned_blocks;
std::map<CUstream, std::shared_ptr<CUstream_st>> streams{{CU_STREAM_LEGACY, std::make_shared<CUstream_st>()}};

std::vector<CUstream> foreign_streams{CU_STREAM_LEGACY};

enum class Needs : uint8_t { nothing, start, context };

/// What only gives something back never fails.
CUresult call(const char* name, Needs needs, const std::function<CUresult()>& body) {
  const std::lock_guard lock(mutex);
  if (starter != 0 && starter != getpid()) misuse("a call in a forked child");
  if (needs != Needs::nothing && starter == 0) misuse("a call before cuInit");
  if (needs == Needs::context && context_depth == 0) misuse("a call without a context");
  const bool gives_back = std::strstr(name, "Destroy") || std::strstr(name, "Free") ||
                          std::strstr(name, "Unload") || std::strstr(name, "Pop");
  if (std::strstr(name, "Launch")) stand_in_launching_thread = gettid();
  if (gives_back || stand_in_countdown == 0) return body();
  if (--stand_in_countdown > 0) return body();
  stand_in_failed = name;
  return CUDA_ERROR_UNKNOWN;
}

#define CALL(needs, ...)                    \
  return call(__func__, Needs::needs, [&] { \
    __VA_ARGS__;                            \
    return CUDA_SUCCESS;                    \
  })

void require_within(const std::map<const char*, size_t>& blocks, const void* start, size_t bytes) {
  const auto* first = static_cast<const char*>(start);
  const auto after = blocks.upper_bound(first);
  if (after == blocks.begin() || first + bytes > std::prev(after)->first + std::prev(after)->second)
    misuse(&blocks == &pinned_blocks ? "a copy outside pinned memory" : "a copy outside the device's memory");
}

char* pointer(CUdeviceptr address) { return std::bit_cast<char*>(address); }

char* allocate(std::map<const char*, size_t>& blocks, size_t bytes) {
  void* block = nullptr;
  if (posix_memalign(&block, 256, bytes) != 0) misuse("the host is out of memory");
  std::memset(block, 0xFF, bytes);  // NaNs, for whatever reads it first
  blocks[static_cast<char*>(block)] = bytes;
  return static_cast<char*>(block);
}

void run_until(CUstream_st& stream, size_t position) {
  for (; stream.done < position; ++stream.done, stream.work.pop_front()) stream.work.front()();
}

void run_all(CUstream_st& stream) { run_until(stream, stream.done + stream.work.size()); }

void run_everything() {
  for (const auto& [handle, stream] : streams) run_all(*stream);
}

void give_back(std::map<const char*, size_t>& blocks, void* block) {
  if (blocks.erase(static_cast<char*>(block)) == 0) misuse("an unknown block was freed");
  std::free(block);
}

void copy(CUstream stream, char* host, CUdeviceptr device, size_t bytes, bool is_upload) {
  stand_in_copied += static_cast<int>(bytes);
  streams.at(stream)->work.emplace_back([=] {
    require_within(pinned_blocks, host, bytes);
    require_within(device_blocks, pointer(device), bytes);
    std::memcpy(is_upload ? pointer(device) : host, is_upload ? host : pointer(device), bytes);
  });
}

void copy_within(CUstream stream, CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  stand_in_copied_within += static_cast<int>(bytes);
  streams.at(stream)->work.emplace_back([=] {
    for (const CUdeviceptr each : {to, from}) require_within(device_blocks, pointer(each), bytes);
    std::memcpy(pointer(to), pointer(from), bytes);
  });
}

/// It has copies of the arguments.
Work bind(CUfunction function, Triple grid, Triple block, void** arguments) {
  const auto& kernel = *reinterpret_cast<const Entry*>(function);
  if (static_cast<int>(block.x) != kernel.threads || block.y * block.z * grid.z != 1 || grid.x == 0 ||
      grid.y == 0 || grid.y > 65535)
    misuse("a launch of the wrong size");
  std::vector<std::vector<char>> values(kernel.count);
  for (size_t i = 0; i < kernel.count; ++i)
    values[i].assign(static_cast<char*>(arguments[i]), static_cast<char*>(arguments[i]) + kernel.sizes[i]);
  return [&kernel, grid, values]() mutable {
    std::vector<void*> pointers(values.size());
    for (size_t i = 0; i < values.size(); ++i) pointers[i] = values[i].data();
    run_grid(kernel, grid, pointers.data());
  };
}

void* open_image(const void* image) {
  Elf64_Ehdr header;
  std::memcpy(&header, image, sizeof header);
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_machine == EM_CUDA) return nullptr;
  // The file stays open, so that no other library gets its name.
  const int file = memfd_create("kernel", MFD_CLOEXEC);
  if (write(file, image, header.e_shoff + size_t{header.e_shnum} * header.e_shentsize) < 0) return nullptr;
  return dlopen(("/proc/self/fd/" + std::to_string(file)).c_str(), RTLD_NOW);
}

int attribute_value(CUdevice_attribute which) {
  if (which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) return stand_in_capability / 10;
  if (which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR) return stand_in_capability % 10;
  if (which != CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT) misuse("an unknown attribute");
  return stand_in_multiprocessors;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
CUresult cuGetErrorName(CUresult result, const char** name) {
#define NAME(error) \
  case error:       \
    *name = #error; \
    return CUDA_SUCCESS
  switch (result) {
    NAME(CUDA_ERROR_OUT_OF_MEMORY);
    NAME(CUDA_ERROR_NO_DEVICE);
    NAME(CUDA_ERROR_NO_BINARY_FOR_GPU);
    NAME(CUDA_ERROR_UNKNOWN);
    default:
      return CUDA_ERROR_INVALID_VALUE;
  }
}

/// The real NVRTC asks for the driver's cache.
CUresult cuGetExportTable(const void** /*table*/, const CUuuid* /*which*/) {
  return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuDriverGetVersion(int* version) { CALL(nothing, *version = stand_in_version); }
CUresult cuInit(unsigned /*flags*/) {
  CALL(nothing, if (stand_in_devices == 0) return CUDA_ERROR_NO_DEVICE; starter = getpid());
}
CUresult cuDeviceGetCount(int* count) { CALL(start, *count = stand_in_devices); }
CUresult cuDeviceGet(CUdevice* device, int index) { CALL(start, *device = index); }
CUresult cuDeviceGetName(char* name, int size, CUdevice /*device*/) {
  CALL(start, std::strncpy(name, "Stand-in", size));
}
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice /*device*/) {
  CALL(start, *value = attribute_value(which));
}
CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice /*device*/) {
  CALL(start, *context = &primary; ++stand_in_retains);
}
CUresult cuCtxPushCurrent(CUcontext context) {
  CALL(start, if (context != &primary) misuse("an unknown context"); ++context_depth);
}
CUresult cuCtxPopCurrent(CUcontext* context) { CALL(context, *context = &primary; --context_depth); }
CUresult cuCtxSynchronize() { CALL(context, run_everything()); }
CUresult cuCtxGetCurrent(CUcontext* context) {
  CALL(start, *context = context_depth > 0 ? &primary : nullptr);
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  CALL(context, {
    if (bytes > static_cast<size_t>(stand_in_largest_allocation)) return CUDA_ERROR_OUT_OF_MEMORY;
    *address = std::bit_cast<CUdeviceptr>(allocate(device_blocks, bytes));
    ++stand_in_allocations;
  });
}

/// As on a card, it waits for the other libraries' streams.
CUresult cuMemFree(CUdeviceptr address) {
  CALL(context, for (const CUstream stream
                     : foreign_streams) run_all(*streams.at(stream));
       give_back(device_blocks, pointer(address)); --stand_in_allocations);
}
CUresult cuMemHostAlloc(void** block, size_t bytes, unsigned /*flags*/) {
  CALL(context, *block = allocate(pinned_blocks, bytes));
}
CUresult cuMemFreeHost(void* block) { CALL(context, give_back(pinned_blocks, block)); }

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  CALL(context, copy(stream, static_cast<char*>(const_cast<void*>(from)), to, bytes, true));
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  CALL(context, copy(stream, static_cast<char*>(to), from, bytes, false));
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  CALL(context, copy_within(stream, to, from, bytes));
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D* rows, CUstream stream) {
  if (rows->srcMemoryType == CU_MEMORYTYPE_DEVICE && rows->dstMemoryType == CU_MEMORYTYPE_DEVICE) {
    CALL(context, {
      for (size_t row = 0; row < rows->Height; ++row)
        copy_within(stream, rows->dstDevice + row * rows->dstPitch, rows->srcDevice + row * rows->srcPitch,
                    rows->WidthInBytes);
    });
  }
  const bool is_upload =
      rows->srcMemoryType == CU_MEMORYTYPE_HOST && rows->dstMemoryType == CU_MEMORYTYPE_DEVICE;
  const bool is_download =
      rows->srcMemoryType == CU_MEMORYTYPE_DEVICE && rows->dstMemoryType == CU_MEMORYTYPE_HOST;
  if (is_upload == is_download || rows->srcXInBytes + rows->srcY + rows->dstXInBytes + rows->dstY != 0)
    misuse("an unknown kind of copy");
  auto* host = static_cast<char*>(is_upload ? const_cast<void*>(rows->srcHost) : rows->dstHost);
  const CUdeviceptr device = is_upload ? rows->dstDevice : rows->srcDevice;
  const size_t host_pitch = is_upload ? rows->srcPitch : rows->dstPitch;
  const size_t device_pitch = is_upload ? rows->dstPitch : rows->srcPitch;
  CALL(context, {
    for (size_t row = 0; row < rows->Height; ++row)
      copy(stream, host + row * host_pitch, device + row * device_pitch, rows->WidthInBytes, is_upload);
  });
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  CALL(context, {
    void* library = open_image(image);
    if (library == nullptr) return CUDA_ERROR_NO_BINARY_FOR_GPU;
    *module = new CUmod_st{library};
    ++stand_in_modules;
  });
}

CUresult cuModuleUnload(CUmodule module) { CALL(context, delete module; --stand_in_modules); }

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  CALL(context, {
    *function = static_cast<CUfunction>(dlsym(module->library, (std::string(name) + "_entry").c_str()));
    if (*function == nullptr) return CUDA_ERROR_NOT_FOUND;
  });
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute which, CUfunction function) {
  if (which != CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK) misuse("an unknown attribute");
  CALL(context, *value = reinterpret_cast<const Entry*>(function)->threads);
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned /*shared*/,
                        CUstream stream, void** arguments, void** /*extra*/) {
  const Triple grid{grid_x, grid_y, grid_z}, block{block_x, block_y, block_z};
  CALL(context, stream->work.push_back(bind(function, grid, block, arguments)); ++stand_in_kernel_launches);
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  if (flags != CU_STREAM_NON_BLOCKING) misuse("a stream that waits for the default one");
  const auto made = std::make_shared<CUstream_st>();
  CALL(context, streams[*stream = made.get()] = made);
}

CUresult cuStreamSynchronize(CUstream stream) { CALL(context, run_all(*streams.at(stream))); }
CUresult cuStreamDestroy(CUstream stream) { CALL(context, run_all(*stream); streams.erase(stream)); }

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  CALL(context, *event = new CUevent_st; ++stand_in_events);
}
CUresult cuEventDestroy(CUevent event) { CALL(context, delete event; --stand_in_events); }

CUresult cuEventRecord(CUevent event, CUstream stream) {
  const auto time = std::make_shared<std::chrono::steady_clock::time_point>();
  CALL(context, {
    const auto& own = streams.at(stream);
    own->work.emplace_back([time] { *time = std::chrono::steady_clock::now(); });
    *event = {own, own->done + own->work.size(), time};
  });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned /*flags*/) {
  const auto wait = [recorded = *event] {
    if (const auto other = recorded.stream.lock()) run_until(*other, recorded.position);
  };
  CALL(context, streams.at(stream)->work.emplace_back(wait));
}

CUresult cuEventSynchronize(CUevent event) {
  CALL(context, if (const auto stream = event->stream.lock()) run_until(*stream, event->position));
}

/// Each query gets one piece of work done.
CUresult cuEventQuery(CUevent event) {
  CALL(context, {
    const auto stream = event->stream.lock();
    if (!stream || stream->done >= event->position) return CUDA_SUCCESS;
    run_until(*stream, stream->done + 1);
    if (stream->done < event->position) return CUDA_ERROR_NOT_READY;
  });
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  CALL(context, {
    if (start->time->time_since_epoch().count() == 0 || end->time->time_since_epoch().count() == 0)
      return CUDA_ERROR_NOT_READY;
    *milliseconds = std::chrono::duration<float, std::milli>(*end->time - *start->time).count();
  });
}

CUresult cuGraphCreate(CUgraph* graph, unsigned /*flags*/) { CALL(context, *graph = new CUgraph_st); }
CUresult cuGraphDestroy(CUgraph graph) { CALL(context, delete graph); }
CUresult cuGraphExecDestroy(CUgraphExec graph) { CALL(context, delete graph); }

CUresult cuGraphAddKernelNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* before, size_t count,
                              const CUDA_KERNEL_NODE_PARAMS* kernel) {
  const auto last = [&] { return reinterpret_cast<CUgraphNode>(&graph->nodes.back()); };
  if (graph->nodes.empty() ? count != 0 : count != 1 || *before != last()) misuse("a graph that is no chain");
  if (kernel->sharedMemBytes != 0 || kernel->extra || kernel->kern || kernel->ctx)
    misuse("a node with more than a kernel");
  const Triple grid{kernel->gridDimX, kernel->gridDimY, kernel->gridDimZ};
  const Triple block{kernel->blockDimX, kernel->blockDimY, kernel->blockDimZ};
  CALL(context, graph->nodes.push_back(bind(kernel->func, grid, block, kernel->kernelParams));
       *node = last());
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* ready, CUgraph graph, unsigned long long /*flags*/) {
  CALL(context, *ready = new CUgraphExec_st{*graph});
}

CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) {
  CALL(context, stream->work.insert(stream->work.end(), graph->nodes.begin(), graph->nodes.end());
       ++stand_in_graph_launches);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

/// A stream of another library's.
extern "C" CUstream stand_in_foreign_stream() {
  const std::lock_guard lock(mutex);
  const auto made = std::make_shared<CUstream_st>();
  streams[made.get()] = made;
  return foreign_streams.emplace_back(made.get());
}
