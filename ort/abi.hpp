// The types of onnxruntime's C interface. Enumerations have its numbers, and Allocator has its layout; all
// else is opaque to callers. tests/interfaces/ort/slots.cpp holds them against its header.
#pragma once

#include <cstddef>
#include <cstdint>
#include <plait/tensor.hpp>

namespace plait::ort {

/// The newest release whose table is served.
constexpr uint32_t api_version = 32;
constexpr const char* release = "1.32.0";
constexpr const char* cpu_provider = "CPUExecutionProvider";

enum class ErrorCode {
  ok = 0,
  fail = 1,
  invalid_argument = 2,
  no_such_file = 3,
  runtime_exception = 6,
  invalid_protobuf = 7,
  not_implemented = 9,
  invalid_graph = 10,
  provider_failure = 11,
  load_cancelled = 12,
};
enum class Severity { verbose, info, warning, error, fatal };
enum class ValueKind { unknown = 0, tensor = 1, sequence = 2, map = 3, optional = 6 };
enum class OptimizationLevel { none = 0, basic = 1, extended = 2, layout = 3, all = 99 };
enum class AllocatorKind { device, arena };
enum class MemoryKind { cpu_input = -2, cpu_output = -1, standard = 0 };
enum class DeviceKind { cpu, gpu };
// Values of these are only handed back, or ignored.
enum class DeviceMemoryKind {};
enum class ExecutionMode {};
enum class Language {};
enum class ProviderPolicy {};

struct ArenaSettings {};
struct Binding;
struct Env;
struct HardwareDevice {};
struct MapInfo;
struct MemoryInfo;
struct Metadata;
struct OptionalInfo;
struct PackedWeights {};
struct Pairs;
struct ProviderDevice {};
struct RunSettings;
struct SequenceInfo;
struct Session;
struct SessionOptions;
struct ShapeInfo;
struct Status;
struct ThreadingOptions;
struct TypeInfo;
struct Value;

/// A caller may fill one in too. The members after `info` came with later versions, and may be null.
struct Allocator {
  uint32_t version;
  void* (*allocate)(Allocator* self, size_t bytes);
  void (*free)(Allocator* self, void* memory);
  const MemoryInfo* (*info)(const Allocator* self);
  void* (*reserve)(Allocator* self, size_t bytes);
  void* later_members[8];
};

using LogFunction = void (*)(void* context, Severity severity, const char* category, const char* id,
                             const char* place, const char* message);
using RunCallback = void (*)(void* context, Value** outputs, size_t count, Status* status);

}  // namespace plait::ort
