// plait ort-run: starts a program with plait's libonnxruntime.so in place of the real one.
#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

#include "commands.hpp"
#include "text.hpp"

namespace plait::cli {
namespace {

constexpr const char* ort_library = "libonnxruntime.so.1";

/// It lies beside libplait: in plait-ort/ once installed, and in ort/ in a build.
std::filesystem::path ort_folder() {
  Dl_info library{};
  expect<Error>(dladdr(version().data(), &library) != 0, "cannot tell where libplait lies");
  const std::filesystem::path home = std::filesystem::canonical(library.dli_fname).parent_path();
  for (const char* name : {"plait-ort", "ort"}) {
    if (std::filesystem::exists(home / name / ort_library)) return home / name;
  }
  throw Error(fmt::format("there is no plait-ort/{} in {}", ort_library, home.string()));
}

/// Of two settings in such a list, the later one wins.
void put_first(const char* variable, const std::string& item) {
  const char* const old = std::getenv(variable);
  setenv(variable, (old != nullptr && *old != '\0' ? item + ":" + old : item).c_str(), 1);
}

}  // namespace

int ort_run(std::span<char*> command) {
  const std::filesystem::path folder = ort_folder(), library = folder / ort_library;
  if (command[0] == std::string_view("--path")) {
    fmt::print("{}\n", library.string());
    return 0;
  }
  expect<Error>(folder.string().find(':') == std::string::npos,
                "LD_AUDIT cannot name {}, whose path has a colon", folder.string());
  put_first("LD_AUDIT", folder / "libplait_ort_redirect.so");
  // Under LD_AUDIT, glibc fixes the room for static thread-local storage before it has seen the program's
  // libraries. Allocators such as jemalloc need more than its default of 512 bytes to spare.
  put_first("GLIBC_TUNABLES", "glibc.rtld.optional_static_tls=16384");
  for (const char* variable : {"ORT_DYLIB_PATH", "ORT_LIB_PATH"}) setenv(variable, library.c_str(), 1);
  execvp(command[0], command.data());
  // The statuses that a shell gives.
  const int cause = errno;
  fmt::print(stderr, "plait: cannot run '{}': {}\n", command[0], std::strerror(cause));
  return cause == ENOENT ? 127 : 126;
}

}  // namespace plait::cli
