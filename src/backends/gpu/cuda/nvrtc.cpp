#include "backends/gpu/cuda/nvrtc.hpp"

#include <dlfcn.h>

#include <filesystem>
#include <iterator>
#include <sstream>
#include <vector>

#include "base/error.hpp"

namespace plait::gpu::cuda {
namespace {

constexpr int compilation_failed = 6;

/// pip puts NVIDIA's packages beside plait's own, where the loader does not look.
std::filesystem::path nvidia_packages() {
  Dl_info own{};
  dladdr(reinterpret_cast<void*>(&nvidia_packages), &own);
  return std::filesystem::path(own.dli_fname != nullptr ? own.dli_fname : "").parent_path() / "../nvidia";
}

}  // namespace

void* open_nvrtc(int driver_version) {
  constexpr std::pair<int, const char*> releases[] = {{13, "cu13/lib"}, {12, "cuda_nvrtc/lib"}};
  std::string problem;
  for (const auto& [major, folder] : releases) {
    if (major > driver_version / 1000) continue;
    const std::string file = fmt::format("libnvrtc.so.{}", major);
    for (const std::string& path : {(nvidia_packages() / folder / file).string(), file}) {
      if (void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) return library;
      problem = dlerror();
    }
  }
  fail<DeviceError>(
      "NVRTC, which compiles the kernels for CUDA, cannot be opened ({}); pip install 'plait[cuda]', "
      "or put CUDA's libnvrtc on the library path",
      problem);
}

template <class... Arguments>
int Nvrtc::call(const char* function, Arguments... arguments) const {
  void* symbol = dlsym(library_, function);
  require<DeviceError>(symbol != nullptr, "NVRTC lacks {}; pip install 'plait[cuda]'", function);
  return reinterpret_cast<int (*)(Arguments...)>(symbol)(arguments...);
}

template <class... Arguments>
void Nvrtc::checked(const char* function, Arguments... arguments) const {
  const int result = call(function, arguments...);
  require<DeviceError>(result == 0, "CUDA's {} failed with result {}; reinstall NVRTC, or use device 'cpu'",
                       function, result);
}

Nvrtc::Nvrtc(int driver_version, int capability) : library_(open_nvrtc(driver_version)) {
  int major = 0, minor = 0, count = 0;
  checked("nvrtcVersion", &major, &minor);
  name_ = fmt::format("NVRTC {}.{}", major, minor);
  checked("nvrtcGetNumSupportedArchs", &count);
  std::vector<int> known(count);
  checked("nvrtcGetSupportedArchs", known.data());
  for (const int each : known) target_ = each <= capability ? std::max(target_, each) : target_;
  require<DeviceError>(target_ > 0,
                       "{} cannot compile for a card of compute capability {}.{}; pip install 'plait[cuda]'",
                       name_, capability / 10, capability % 10);
  knows_card_ = target_ == capability;
}

std::string Nvrtc::fetch(const std::string& function, void* program) const {
  size_t size = 0;
  checked((function + "Size").c_str(), program, &size);
  std::string bytes(size, '\0');
  checked(function.c_str(), program, bytes.data());
  return bytes;
}

std::string Nvrtc::compile(const Build& build) const {
  std::istringstream line(
      fmt::format("--gpu-architecture={}_{} {}", knows_card_ ? "sm" : "compute", target_, build.options));
  const std::vector<std::string> words(std::istream_iterator<std::string>(line), {});
  std::vector<const char*> options;
  options.reserve(words.size());
  for (const std::string& word : words) options.push_back(word.c_str());

  void* program = nullptr;
  const char* const* const no_headers = nullptr;
  checked("nvrtcCreateProgram", &program, build.text.c_str(), build.kernel, 0, no_headers, no_headers);
  const auto destroy = [this](void* made) { call("nvrtcDestroyProgram", &made); };
  const std::unique_ptr<void, decltype(destroy)> owner(program, destroy);
  const int result = call("nvrtcCompileProgram", program, static_cast<int>(options.size()), options.data());
  if (result != 0) {
    fail<DeviceError>(
        "{} could not compile the kernel '{}' (result {}); {}, or use device 'cpu'. The compiler's log:\n{}",
        name_, build.kernel, result, result == compilation_failed ? "update it" : "reinstall it",
        fetch("nvrtcGetProgramLog", program).c_str());
  }
  return fetch(knows_card_ ? "nvrtcGetCUBIN" : "nvrtcGetPTX", program);
}

}  // namespace plait::gpu::cuda
