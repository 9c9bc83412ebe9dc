#include "backends/gpu/cuda/api.hpp"

#include <dlfcn.h>

#include "base/error.hpp"
#include "base/fork.hpp"
#include "base/log.hpp"

namespace plait::gpu::cuda {
namespace {

constexpr int oldest_version = 12000;
constexpr Result out_of_memory = 2, not_initialised = 3, shutting_down = 4, stub_library = 34,
                 no_device = 100;

constinit Api functions{};
constinit unsigned opener = 0;  // the fork generation that opened the driver

std::string_view advice(Result result) {
  switch (result) {
    case out_of_memory:
      return "the device is out of memory, so use a smaller batch, fewer runs at once, or device 'cpu'";
    case not_initialised:
      return "if this process was forked after its parent used CUDA, start it with spawn";
    case stub_library:
      return "libcuda.so.1 is the toolkit's stub, so take its folder off LD_LIBRARY_PATH";
    case no_device:
      return "check nvidia-smi and CUDA_VISIBLE_DEVICES, and start a container with --gpus";
    default:
      // A kernel's fault, plait's or anybody's, ends the primary context.
      return result >= 700 && result < 720 ? "CUDA cannot go on in this process, so start it again"
                                           : "check the driver with nvidia-smi, or use device 'cpu'";
  }
}

/// Nobody could act on the error, and a destructor cannot throw it.
bool note_failure(Result result, std::string_view doing) {
  if (result != success && result != shutting_down)
    log_line(fmt::format("CUDA could not {}: result {}", doing, result));
  return result != success;
}

void pop_context() {
  ContextHandle popped = nullptr;
  note_failure(api().cuCtxPopCurrent(&popped), "leave a context");
}

template <class Handle>
void release(ContextHandle context, Result (*function)(Handle), Handle handle) {
  if (opener != fork_generation() || note_failure(api().cuCtxPushCurrent(context), "enter a context")) return;
  note_failure(function(handle), "release an object");
  pop_context();
}

template <class Function>
void look_up(Function& function, const char* name) {
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    fail<DeviceError>("NVIDIA's driver cannot be opened ({}); install it, and start a container with --gpus",
                      std::string_view(dlerror()));
  }
  function = reinterpret_cast<Function>(dlsym(library, name));
  require<DeviceError>(function != nullptr, "libcuda.so.1 lacks {}; update NVIDIA's driver", name);
}

void check_with(decltype(Api::cuGetErrorName) get_name, Result result, std::string_view call) {
  if (result == success) return;
  const char* name = nullptr;
  const bool is_named = get_name(result, &name) == success;
  fail<DeviceError>("CUDA's {} failed with {}; {}", call, is_named ? name : fmt::format("result {}", result),
                    advice(result));
}

}  // namespace

int driver_version() {
  Result (*get_version)(int*) = nullptr;
  decltype(Api::cuGetErrorName) get_name = nullptr;
  look_up(get_version, "cuDriverGetVersion");
  look_up(get_name, "cuGetErrorName");
  int version = 0;
  check_with(get_name, get_version(&version), "cuDriverGetVersion");
  require<DeviceError>(
      version >= oldest_version,
      "NVIDIA's driver supports CUDA {}.{}, and plait needs 12; update it to version 525 or later",
      version / 1000, version % 1000 / 10);
  return version;
}

void open_driver() {
  opener = fork_generation();
  functions.version = driver_version();
#define PLAIT_CUDA_LOOK_UP(name, suffix, ...) look_up(functions.name, #name suffix)
  PLAIT_CUDA_FUNCTIONS(PLAIT_CUDA_LOOK_UP);
  PLAIT_CU(cuInit, 0);
}

const Api& api() { return functions; }

void check(Result result, std::string_view call) { check_with(api().cuGetErrorName, result, call); }

Current::Current(ContextHandle context) { PLAIT_CU(cuCtxPushCurrent, context); }
Current::~Current() { pop_context(); }

void Release::operator()(DeviceBytes* memory) const {
  release(context, api().cuMemFree, reinterpret_cast<Address>(memory));
}
void Release::operator()(PinnedBytes* memory) const { release<void*>(context, api().cuMemFreeHost, memory); }
void Release::operator()(ModuleHandle module) const { release(context, api().cuModuleUnload, module); }
void Release::operator()(StreamHandle stream) const { release(context, api().cuStreamDestroy, stream); }
void Release::operator()(EventHandle event) const { release(context, api().cuEventDestroy, event); }
void Release::operator()(GraphHandle graph) const { release(context, api().cuGraphDestroy, graph); }
void Release::operator()(ReadyGraphHandle graph) const { release(context, api().cuGraphExecDestroy, graph); }

}  // namespace plait::gpu::cuda
