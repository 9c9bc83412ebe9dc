// Compiles only if ort/slots.def has the slots of onnxruntime's header, in its order and with its signatures,
// and ort/abi.hpp its numbers and layouts.
#include <onnxruntime_c_api.h>

#include <type_traits>

#include "../../../ort/boundary.hpp"

namespace plait::ort {
namespace {

/// onnxruntime's type for one of plait's.
template <class T>
struct Theirs : std::type_identity<T> {};
template <class T>
using Their = typename Theirs<T>::type;
template <class T>
struct Theirs<T*> : std::type_identity<Their<T>*> {};
template <class T>
struct Theirs<const T> : std::type_identity<const Their<T>> {};
template <class Result, class... Parameters>
struct Theirs<Result(Parameters...)> : std::type_identity<Their<Result>(Their<Parameters>...)> {};

// NOLINTBEGIN(bugprone-macro-parentheses)
#define SAME(Ours, Real) \
  template <>            \
  struct Theirs<Ours> : std::type_identity<::Real> {}
#define SAME_ENUM(Ours, Real) \
  SAME(Ours, Real);           \
  static_assert(sizeof(Ours) == sizeof(::Real))

SAME(Allocator, OrtAllocator);
SAME(ArenaSettings, OrtArenaCfg);
SAME(Binding, OrtIoBinding);
SAME(Env, OrtEnv);
SAME(HardwareDevice, OrtHardwareDevice);
SAME(MapInfo, OrtMapTypeInfo);
SAME(MemoryInfo, OrtMemoryInfo);
SAME(Metadata, OrtModelMetadata);
SAME(OptionalInfo, OrtOptionalTypeInfo);
SAME(PackedWeights, OrtPrepackedWeightsContainer);
SAME(Pairs, OrtKeyValuePairs);
SAME(ProviderDevice, OrtEpDevice);
SAME(RunSettings, OrtRunOptions);
SAME(SequenceInfo, OrtSequenceTypeInfo);
SAME(Session, OrtSession);
SAME(SessionOptions, OrtSessionOptions);
SAME(ShapeInfo, OrtTensorTypeAndShapeInfo);
SAME(Status, OrtStatus);
SAME(ThreadingOptions, OrtThreadingOptions);
SAME(TypeInfo, OrtTypeInfo);
SAME(Value, OrtValue);
SAME_ENUM(AllocatorKind, OrtAllocatorType);
SAME_ENUM(DataType, ONNXTensorElementDataType);
SAME_ENUM(DeviceKind, OrtMemoryInfoDeviceType);
SAME_ENUM(DeviceMemoryKind, OrtDeviceMemoryType);
SAME_ENUM(ErrorCode, OrtErrorCode);
SAME_ENUM(ExecutionMode, ExecutionMode);
SAME_ENUM(Language, OrtLanguageProjection);
SAME_ENUM(MemoryKind, OrtMemType);
SAME_ENUM(OptimizationLevel, GraphOptimizationLevel);
SAME_ENUM(ProviderPolicy, OrtExecutionProviderDevicePolicy);
SAME_ENUM(Severity, OrtLoggingLevel);
SAME_ENUM(ValueKind, ONNXType);

template <class Ours>
constexpr bool agree(std::initializer_list<std::pair<Ours, Their<Ours>>> pairs) {
  for (const auto& [ours, theirs] : pairs) {
    if (static_cast<int>(ours) != static_cast<int>(theirs)) return false;
  }
  return true;
}

static_assert(agree<ErrorCode>({{ErrorCode::ok, ORT_OK},
                                {ErrorCode::fail, ORT_FAIL},
                                {ErrorCode::invalid_argument, ORT_INVALID_ARGUMENT},
                                {ErrorCode::no_such_file, ORT_NO_SUCHFILE},
                                {ErrorCode::runtime_exception, ORT_RUNTIME_EXCEPTION},
                                {ErrorCode::invalid_protobuf, ORT_INVALID_PROTOBUF},
                                {ErrorCode::not_implemented, ORT_NOT_IMPLEMENTED},
                                {ErrorCode::invalid_graph, ORT_INVALID_GRAPH},
                                {ErrorCode::provider_failure, ORT_EP_FAIL},
                                {ErrorCode::load_cancelled, ORT_MODEL_LOAD_CANCELED}}));
static_assert(agree<Severity>({{Severity::info, ORT_LOGGING_LEVEL_INFO},
                               {Severity::warning, ORT_LOGGING_LEVEL_WARNING}}));
static_assert(agree<ValueKind>({{ValueKind::unknown, ONNX_TYPE_UNKNOWN},
                                {ValueKind::tensor, ONNX_TYPE_TENSOR},
                                {ValueKind::sequence, ONNX_TYPE_SEQUENCE},
                                {ValueKind::map, ONNX_TYPE_MAP},
                                {ValueKind::optional, ONNX_TYPE_OPTIONAL}}));
static_assert(agree<OptimizationLevel>({{OptimizationLevel::none, ORT_DISABLE_ALL},
                                        {OptimizationLevel::layout, ORT_ENABLE_LAYOUT},
                                        {OptimizationLevel::all, ORT_ENABLE_ALL}}));
static_assert(agree<AllocatorKind>({{AllocatorKind::device, OrtDeviceAllocator},
                                    {AllocatorKind::arena, OrtArenaAllocator}}));
static_assert(agree<MemoryKind>({{MemoryKind::standard, OrtMemTypeDefault}}));
static_assert(agree<DeviceKind>({{DeviceKind::cpu, OrtMemoryInfoDeviceType_CPU},
                                 {DeviceKind::gpu, OrtMemoryInfoDeviceType_GPU}}));
static_assert(agree<DataType>({{DataType::string, ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING},
                               {DataType::bfloat16, ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16},
                               {DataType::int4, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT4},
                               {DataType::float4_e2m1fn, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT4E2M1}}));

#define SAME_MEMBER(ours, real)                                              \
  static_assert(offsetof(Allocator, ours) == offsetof(OrtAllocator, real) && \
                std::is_same_v<Their<decltype(Allocator::ours)>, decltype(OrtAllocator::real)>)
SAME_MEMBER(version, version);
SAME_MEMBER(allocate, Alloc);
SAME_MEMBER(free, Free);
SAME_MEMBER(info, Info);
SAME_MEMBER(reserve, Reserve);
static_assert(sizeof(Allocator) >= sizeof(OrtAllocator));

/// Takes a slot's type apart, whether or not it says `noexcept`.
template <class Result, class... Parameters>
std::type_identity<Result(Parameters...)> signature_of(Result (*)(Parameters...));
template <class Result, class... Parameters>
std::type_identity<Result> result_of(Result (*)(Parameters...));
#define SIGNATURE(name) decltype(signature_of(OrtApi().name))::type
#define RESULT(name) decltype(result_of(OrtApi().name))::type

#define PLAIT_ORT_ONLY_VERSION_24
#define CHECKED(name, parameters) \
  static_assert(std::is_same_v<Their<Boundary<void parameters>::InC>, SIGNATURE(name)>, #name);
#define IGNORED(name, parameters) CHECKED(name, parameters)
#define PLAIN(name, Result, parameters) \
  static_assert(std::is_same_v<Their<Result parameters>, SIGNATURE(name)>, #name);
#define RELEASE(name, Type) PLAIN(name, void, (Type*))
#define MISSING(name) static_assert(std::is_same_v<RESULT(name), OrtStatus*>, #name);
#define ZERO(name) \
  static_assert(!std::is_same_v<RESULT(name), OrtStatus*> && !std::is_floating_point_v<RESULT(name)>, #name);
#define SUB_TABLE(name) static_assert(std::is_same_v<RESULT(name)(), SIGNATURE(name)>, #name);
#include "../../../ort/slots.def"
// NOLINTEND(bugprone-macro-parentheses)

#define OFFSET(name, ...) offsetof(OrtApi, name),
#define CHECKED OFFSET
#define IGNORED OFFSET
#define PLAIN OFFSET
#define RELEASE OFFSET
#define MISSING OFFSET
#define ZERO OFFSET
#define SUB_TABLE OFFSET
constexpr size_t offsets[] = {
#include "../../../ort/slots.def"
};

constexpr size_t first_out_of_place() {
  size_t position = 0;
  while (position < std::size(offsets) && offsets[position] == position * sizeof(void*)) ++position;
  return position;
}
static_assert(first_out_of_place() == std::size(offsets));
static_assert(std::size(offsets) == sizeof(OrtApi) / sizeof(void*));

}  // namespace
}  // namespace plait::ort
