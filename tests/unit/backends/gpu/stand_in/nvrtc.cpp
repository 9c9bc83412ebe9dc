// A stand-in for libnvrtc. Its "machine code" is a library for the host, which the command STAND_IN_COMPILER
// makes: see compile.py.
#include <nvrtc.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

struct _nvrtcProgram {  // NOLINT(bugprone-reserved-identifier): NVIDIA's name
  std::string source, name, log, code;
  bool is_virtual = false;
};

namespace {

constexpr int architectures[] = {70, 75, 80, 90, 100};

std::string contents(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

nvrtcResult give(const std::string& bytes, size_t* size) {
  *size = bytes.size() + 1;
  return NVRTC_SUCCESS;
}

nvrtcResult give(const std::string& bytes, char* to) {
  std::copy_n(bytes.c_str(), bytes.size() + 1, to);
  return NVRTC_SUCCESS;
}

template <class Target>
nvrtcResult give_code(nvrtcProgram program, bool is_virtual, Target* to) {
  return program->is_virtual == is_virtual ? give(program->code, to) : NVRTC_ERROR_INVALID_PROGRAM;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
nvrtcResult nvrtcVersion(int* major, int* minor) {
  *major = 12;
  *minor = 0;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetNumSupportedArchs(int* count) {
  *count = std::size(architectures);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetSupportedArchs(int* to) {
  std::ranges::copy(architectures, to);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* name, int /*headers*/,
                               const char* const* /*texts*/, const char* const* /*names*/) {
  *program = new _nvrtcProgram{.source = source, .name = name};
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  delete *program;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char* const* options) {
  std::string folder = std::filesystem::temp_directory_path() / "nvrtc-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) return NVRTC_ERROR_INTERNAL_ERROR;
  std::string line;
  for (int i = 0; i < count; ++i) line += std::string(options[i]) + '\n';
  program->is_virtual = line.find("=compute_") != std::string::npos;
  std::ofstream(folder + "/source") << program->source;
  std::ofstream(folder + "/options") << line;
  const std::string command =
      "cd '" + folder + "' && eval \"$STAND_IN_COMPILER\" " + program->name + " 2> log";
  const int status = std::system(command.c_str());  // NOLINT(bugprone-command-processor): the test's own
  program->log = contents(folder + "/log");
  program->code = contents(folder + "/code");
  std::filesystem::remove_all(folder);
  return status == 0 ? NVRTC_SUCCESS : NVRTC_ERROR_COMPILATION;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t* size) { return give(program->log, size); }
nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* to) { return give(program->log, to); }
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) { return give_code(program, false, size); }
nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* to) { return give_code(program, false, to); }
nvrtcResult nvrtcGetPTXSize(nvrtcProgram program, size_t* size) { return give_code(program, true, size); }
nvrtcResult nvrtcGetPTX(nvrtcProgram program, char* to) { return give_code(program, true, to); }
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
