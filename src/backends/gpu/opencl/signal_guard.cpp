#include "backends/gpu/opencl/signal_guard.hpp"

#include <dlfcn.h>

namespace plait::gpu::opencl {
namespace {

/// True if the handler lies in a library that is, or links, an OpenCL driver or LLVM.
bool belongs_to_driver(const struct sigaction& action) {
  Dl_info info;
  if (dladdr(reinterpret_cast<void*>(action.sa_handler), &info) == 0) return false;
  void* library = dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return false;
  const bool found = dlsym(library, "clGetExtensionFunctionAddress") != nullptr ||
                     dlsym(library, "LLVMContextCreate") != nullptr;
  dlclose(library);
  return found;
}

}  // namespace

SignalGuard::SignalGuard() {
  for (int number = 1; number < NSIG; ++number) sigaction(number, nullptr, &before_[number]);
}

SignalGuard::~SignalGuard() {
  for (int number = 1; number < NSIG; ++number) {
    struct sigaction now {};
    if (sigaction(number, nullptr, &now) != 0 || now.sa_handler == before_[number].sa_handler) continue;
    if (belongs_to_driver(now)) sigaction(number, &before_[number], nullptr);
  }
}

}  // namespace plait::gpu::opencl
