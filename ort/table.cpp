// The table of functions, and the two symbols that the library exports.
#include <algorithm>
#include <array>
#include <cstdio>

#include "binding.hpp"
#include "boundary.hpp"
#include "description.hpp"
#include "memory.hpp"
#include "pairs.hpp"
#include "type_info.hpp"

namespace plait::ort {
namespace {

/// Holds a function of any type. A caller's arguments lie in registers or on its own stack, so a slot that
/// reads none can stand for any signature.
using Slot = void (*)();

template <class Function>
Slot slot(Function* function) {
  return reinterpret_cast<Slot>(function);
}

Status* lacking(const char* name) {
  std::array<char, 160> message{};
  std::snprintf(message.data(), message.size(), "plait does not implement onnxruntime's %s", name);
  return CreateStatus(ErrorCode::not_implemented, message.data());
}

template <class Name>
Status* missing() {
  return lacking(Name()());
}

void* zero() { return nullptr; }

template <class T>
void destroy(T* object) {
  delete object;
}

template <class Name>
const Slot* sub_table() {
  // Twice as long as the longest of them, OrtEpApi.
  static constexpr auto slots = [] {
    std::array<Status* (*)(), 256> all{};
    all.fill(missing<Name>);
    return all;
  }();
  return reinterpret_cast<const Slot*>(slots.data());
}

#define NAME_OF(text) decltype([] { return text; })
// NOLINTBEGIN(bugprone-macro-parentheses)
#define CHECKED(name, parameters) slot(Boundary<void parameters>::checked<name, NAME_OF(#name)>),
#define PLAIN(name, Result, parameters) slot(name),
#define RELEASE(name, Type) slot(destroy<Type>),
#define IGNORED(name, parameters) slot(Boundary<void parameters>::ignored),
#define MISSING(name) slot(missing<NAME_OF(#name)>),
#define ZERO(name) slot(zero),
#define SUB_TABLE(name) slot(sub_table<NAME_OF("functions behind " #name)>),
// NOLINTEND(bugprone-macro-parentheses)

/// Each version only adds slots, so one table serves them all.
const Slot* table_for(uint32_t version) {
  static const Slot table[] = {
#include "slots.def"
  };
  if (version >= 1 && version <= api_version) return table;
  std::fprintf(stderr,
               "plait: version %u of onnxruntime's C interface was asked for; this library serves 1 to %u\n",
               version, api_version);
  return nullptr;
}

struct ApiBase {
  const Slot* (*table_for)(uint32_t version);
  const char* (*version)();
};

constexpr ApiBase api_base{table_for, [] { return release; }};

}  // namespace

extern "C" {

PLAIT_API const void* OrtGetApiBase() { return &api_base; }

/// Java and C# call this outside the table.
PLAIT_API Status* OrtSessionOptionsAppendExecutionProvider_CPU(SessionOptions* options, int use_arena) {
  return Boundary<void(SessionOptions&)>::call("OrtSessionOptionsAppendExecutionProvider_CPU",
                                               use_arena != 0 ? EnableCpuMemArena : DisableCpuMemArena,
                                               options);
}
}

}  // namespace plait::ort
