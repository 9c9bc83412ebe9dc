// Dense, row-major arrays: what a model takes and returns. They lie in host memory, unless they come from
// <plait/device_tensor.hpp>.
#pragma once

#include <plait/export.h>

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

namespace plait {

/// An element type, by ONNX's number for it.
enum class DataType : int32_t {
  undefined = 0,
  float32 = 1,
  uint8 = 2,
  int8 = 3,
  uint16 = 4,
  int16 = 5,
  int32 = 6,
  int64 = 7,
  string = 8,  ///< each element is a std::string_view of UTF-8: see Tensor::strings
  boolean = 9,
  float16 = 10,
  float64 = 11,
  uint32 = 12,
  uint64 = 13,
  bfloat16 = 16,
  // An element of these lies in the low bits of a byte of its own, as in ml_dtypes.
  float8_e4m3fn = 17,
  float8_e4m3fnuz = 18,
  float8_e5m2 = 19,
  float8_e5m2fnuz = 20,
  uint4 = 21,
  int4 = 22,
  float4_e2m1fn = 23,
  float8_e8m0fnu = 24,
  uint2 = 25,
  int2 = 26,
  float6_e2m3fn = 27,
  float6_e3m2fn = 28,
};

/// numpy's name for the type, such as "float32". ONNX types that plait cannot hold have names too.
PLAIT_API std::string_view name_of(DataType type);

/// Bytes per element; 0 for a type that plait cannot hold.
PLAIT_API size_t size_of(DataType type);

/// The element type that stands for the C++ type T.
template <class T>
inline constexpr DataType data_type_of = DataType::undefined;
// clang-format off
template <> inline constexpr DataType data_type_of<float> = DataType::float32;
template <> inline constexpr DataType data_type_of<double> = DataType::float64;
template <> inline constexpr DataType data_type_of<bool> = DataType::boolean;
template <> inline constexpr DataType data_type_of<int8_t> = DataType::int8;
template <> inline constexpr DataType data_type_of<int16_t> = DataType::int16;
template <> inline constexpr DataType data_type_of<int32_t> = DataType::int32;
template <> inline constexpr DataType data_type_of<int64_t> = DataType::int64;
template <> inline constexpr DataType data_type_of<uint8_t> = DataType::uint8;
template <> inline constexpr DataType data_type_of<uint16_t> = DataType::uint16;
template <> inline constexpr DataType data_type_of<uint32_t> = DataType::uint32;
template <> inline constexpr DataType data_type_of<uint64_t> = DataType::uint64;
template <> inline constexpr DataType data_type_of<std::string_view> = DataType::string;
// clang-format on

struct DeviceElements;

/// A reference-counted handle: copies share their elements, and `clone` does not. It also stands for ONNX's
/// other values: see `sequence` and `map`. An optional is the value itself, or a handle to nothing.
class PLAIT_API Tensor {
 public:
  /// A handle to nothing. It tests false, has type `undefined` and no elements.
  Tensor() = default;

  /// Allocates a tensor whose elements are not initialised. Strings are empty.
  Tensor(DataType type, std::span<const int64_t> shape);
  Tensor(DataType type, std::initializer_list<int64_t> shape)
      : Tensor(type, std::span<const int64_t>(shape.begin(), shape.size())) {}

  /// Wraps memory without a copy. `owner`, if given, is released with the last handle; otherwise the memory
  /// must outlive the handles. plait never writes to an input.
  static Tensor borrow(DataType type, std::span<const int64_t> shape, const void* data,
                       std::shared_ptr<const void> owner = {});

  /// Copies the text, and ends each string with a NUL that its length leaves out. So does `clone`.
  static Tensor strings(std::span<const int64_t> shape, std::span<const std::string_view> elements);

  /// A map is the tensor of its values, with a list of int64 or strings as the `keys` of the last axis.
  /// Values of rank 2 stand for a sequence of maps that have the same keys, as ZipMap gives. It shares both
  /// tensors.
  static Tensor map(Tensor keys, const Tensor& values);
  /// A handle to nothing unless it is a map.
  Tensor keys() const;

  /// A sequence of tensors of one type, which share their elements with `items`. It has that `type`, and no
  /// shape or elements of its own.
  static Tensor sequence(DataType type, std::vector<Tensor> items);
  bool is_sequence() const;
  /// Empty unless it is a sequence.
  std::span<const Tensor> items() const;

  explicit operator bool() const { return storage_ != nullptr; }
  DataType type() const;
  std::span<const int64_t> shape() const;
  size_t size() const;  ///< in elements
  size_t bytes() const;
  /// Throws InputError unless the device is "cpu", as do `values` and `clone`.
  void* data() const;
  /// Where the elements lie, such as "cpu" or "cuda:1".
  std::string_view device() const;
  /// Of the elements, on that device. On OpenCL it is their cl_mem.
  void* address() const;
  bool is_borrowed() const;
  Tensor clone() const;

  /// The elements. Throws InputError unless T is the tensor's element type.
  template <class T>
  std::span<T> values() const {
    require_type(data_type_of<std::remove_const_t<T>>);
    return {static_cast<T*>(data()), size()};
  }

 private:
  struct Storage;
  friend Tensor with_own_text(Tensor fresh);
  friend Tensor tensor_of(DataType type, std::span<const int64_t> shape,
                          std::shared_ptr<DeviceElements> elements);
  friend DeviceElements* device_elements(const Tensor& tensor);
  friend Tensor unshared(Tensor value);
  friend Tensor appended(const Tensor& sequence, Tensor item);
  void require_type(DataType wanted) const;

  std::shared_ptr<const Storage> storage_;
};

/// A copy in another type of number, by the rules of ONNX's Cast.
PLAIT_API Tensor cast(const Tensor& tensor, DataType type);

}  // namespace plait
