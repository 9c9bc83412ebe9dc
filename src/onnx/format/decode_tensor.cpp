// TensorProto in each of its encodings: raw bytes, lists of numbers, external files, and sparse.
#include <bit>
#include <cstring>

#include "base/checked.hpp"
#include "base/fuzzing.hpp"
#include "base/rounding.hpp"
#include "onnx/format/decoder.hpp"
#include "onnx/format/wire.hpp"
#include "ops/text/unicode.hpp"

namespace plait::onnx {

struct TensorProto {
  DataType type = DataType::undefined;
  Shape shape;
  std::string_view raw;
  bool is_external = false;
  ExternalLocation location;
};

namespace {

static_assert(std::endian::native == std::endian::little, "ONNX stores numbers little-endian");

// Below a page, borrowing frees nothing, and a copy is aligned.
constexpr size_t min_borrowed_bytes = lowered_for_fuzzing(4096);
// A few bytes of sparse tensor can describe any amount of memory.
constexpr size_t max_densified_bytes = lowered_for_fuzzing(int64_t{1} << 30);

void add_location_entry(ExternalLocation& location, std::string_view message) {
  const auto [key, value] = parse_entry(message);
  if (key == "location") location.path = value;
  if (key == "offset") location.offset = value;
  if (key == "length") location.length = value;
}

TensorProto parse_tensor(std::string_view message) {
  TensorProto tensor;
  for (Fields field(message); field.next();) {
    switch (field.number()) {
      case 1:
        field.each_integer([&](int64_t size) { tensor.shape.push_back(size); });
        break;
      case 2:
        tensor.type = static_cast<DataType>(field.integer());
        break;
      case 3:
        fail<UnsupportedError>("tensors that are stored in segments are not supported");
      case 9:
        tensor.raw = field.bytes();
        break;
      case 13:
        add_location_entry(tensor.location, field.bytes());
        break;
      case 14:
        tensor.is_external = field.integer() == 1;
        break;
      default:
        field.skip();
    }
  }
  return tensor;
}

size_t byte_count(DataType type, const Shape& shape) {
  require(type != DataType::undefined, "the tensor has no element type");
  require<UnsupportedError>(size_of(type) != 0, "tensors of type {} are not supported", type);
  for (const int64_t size : shape) require(size >= 0, "the shape {} has a negative size", shape);
  return checked_multiply(element_count(shape), static_cast<int64_t>(size_of(type)));
}

/// The field that lists the elements of a tensor that has no raw data.
uint32_t list_field(DataType type) {
  switch (type) {
    case DataType::float32:
      return 4;
    case DataType::int64:
      return 7;
    case DataType::float64:
      return 10;
    case DataType::uint32:
    case DataType::uint64:
      return 11;
    default:
      return 5;
  }
}

/// Visits the listed elements in runs of raw bytes. Narrow types, 16-bit floats too, are the low bits of an
/// integer.
template <class Visit>
void each_listed_run(std::string_view message, DataType type, const Visit& visit) {
  const uint32_t number = list_field(type);
  const size_t width = size_of(type);
  for (Fields field(message); field.next();) {
    if (field.number() != number) {
      field.skip();
    } else if (type == DataType::float32 || type == DataType::float64) {
      visit(field.fixed_width(width));
    } else {
      field.each_integer([&](int64_t value) {
        if (type == DataType::boolean) value = value != 0 ? 1 : 0;
        visit(std::string_view(reinterpret_cast<const char*>(&value), width));
      });
    }
  }
}

void require_size(const TensorProto& proto, size_t found, size_t needed) {
  require(found == needed, "the data has {} bytes, but {}{} needs {}", found, proto.type, proto.shape,
          needed);
}

Tensor from_list(const TensorProto& proto, std::string_view message, size_t size) {
  // Counting first keeps a false shape from deciding how much is allocated.
  size_t found = 0;
  each_listed_run(message, proto.type, [&](std::string_view run) { found += run.size(); });
  require_size(proto, found, size);
  Tensor tensor(proto.type, proto.shape);
  auto* next = static_cast<char*>(tensor.data());
  each_listed_run(message, proto.type, [&](std::string_view run) { next += run.copy(next, run.size()); });
  return tensor;
}

Tensor from_bytes(const TensorProto& proto, const FileRange& extent) {
  const std::string_view bytes = extent.bytes;
  if (bytes.size() >= min_borrowed_bytes && proto.type != DataType::boolean) {
    return Tensor::borrow(proto.type, proto.shape, bytes.data(),
                          extent.file != nullptr ? extent.file->lend(bytes) : nullptr);
  }
  Tensor tensor(proto.type, proto.shape);
  if (proto.type == DataType::boolean) {
    // Any byte but 0 and 1 would be undefined behaviour as a bool.
    std::transform(bytes.begin(), bytes.end(), tensor.values<bool>().begin(),
                   [](char byte) { return byte != 0; });
  } else {
    bytes.copy(static_cast<char*>(tensor.data()), bytes.size());
  }
  return tensor;
}

Tensor from_strings(const TensorProto& proto, std::string_view message) {
  constexpr uint32_t string_data = 6;
  std::vector<std::string_view> strings;
  for (Fields field(message); field.next();)
    field.number() == string_data ? strings.push_back(field.bytes()) : field.skip();
  require(std::ssize(strings) == element_count(proto.shape), "it has {} strings, but the shape {}",
          strings.size(), proto.shape);
  Tensor tensor = Tensor::strings(proto.shape, strings);
  require_utf8(tensor);
  return tensor;
}

/// Of the bytes of a type of under 8 bits. Each encoding has them as it would have those of a list of uint8.
TensorProto as_packed_bytes(TensorProto proto) {
  const auto bits =
      checked_multiply(static_cast<int64_t>(byte_count(proto.type, proto.shape)), bits_of(proto.type));
  proto.type = DataType::uint8;
  proto.shape = {ceil_div(bits, 8)};
  return proto;
}

/// The first element lies in the lowest bits.
Tensor from_packed_bytes(const TensorProto& proto, const Tensor& packed) {
  const auto* const bytes = static_cast<const uint8_t*>(packed.data());
  Tensor tensor(proto.type, proto.shape);
  const size_t bits = bits_of(proto.type);
  for (size_t i = 0; i < tensor.size(); ++i) {
    const size_t first = i * bits, last = first + bits - 1;
    static_cast<uint8_t*>(tensor.data())[i] =
        (bytes[first / 8] | bytes[last / 8] << 8) >> (first % 8) & ((1 << bits) - 1);
  }
  return tensor;
}

/// `index` has one position in the flattened tensor, or a coordinate per axis.
int64_t sparse_position(std::span<const int64_t> index, const Shape& shape) {
  const Shape limits = index.size() == shape.size() ? shape : Shape{element_count(shape)};
  int64_t position = 0;
  for (size_t axis = 0; axis < index.size(); ++axis) {
    require(index[axis] >= 0 && index[axis] < limits[axis],
            "the sparse index {} is out of range for the shape {}", index[axis], shape);
    position = position * limits[axis] + index[axis];
  }
  return position;
}

}  // namespace

std::pair<DataType, Shape> Decoder::type_and_shape(std::string_view message) {
  const TensorProto proto = parse_tensor(message);
  return {proto.type, proto.shape};
}

Tensor Decoder::tensor(std::string_view message) {
  Tensor& known = decoded_[message.data()];
  if (!known) known = decode(parse_tensor(message), message);
  return known;
}

Tensor Decoder::sparse_tensor(std::string_view message) {
  Tensor& known = decoded_[message.data()];
  if (!known) known = densify(message);
  return known;
}

std::optional<PackedIntegers> Decoder::packed_integers(std::string_view message) {
  const TensorProto proto = parse_tensor(message);
  if (!is_narrow_integer(proto.type)) return std::nullopt;
  UnpackIntegers unpack;
  unpack.type = proto.type;
  unpack.bits = bits_of(proto.type);
  unpack.is_signed = is_signed_integer(proto.type);
  unpack.shape = proto.shape;
  Tensor& known = decoded_[message.data()];
  if (!known) known = decode(as_packed_bytes(proto), message);
  return PackedIntegers{known, unpack};
}

Tensor Decoder::decode(const TensorProto& proto, std::string_view message) {
  const size_t size = byte_count(proto.type, proto.shape);
  if (proto.type == DataType::string) return from_strings(proto, message);
  // Only a list gives each element of 6 bits a number of its own.
  if (const int bits = bits_of(proto.type);
      bits < 6 || (bits == 6 && (proto.is_external || !proto.raw.empty())))
    return from_packed_bytes(proto, decode(as_packed_bytes(proto), message));
  if (proto.is_external) return from_bytes(proto, external_.find(proto.location, size));
  if (proto.raw.empty()) return from_list(proto, message, size);
  require_size(proto, proto.raw.size(), size);
  return from_bytes(proto, {proto.raw, file_});
}

Tensor Decoder::densify(std::string_view message) {
  Tensor values;
  Tensor indices;
  Shape shape;
  for (Fields field(message); field.next();) {
    switch (field.number()) {
      case 1:
        values = tensor(field.bytes());
        break;
      case 2:
        indices = aligned(tensor(field.bytes()));
        break;
      case 3:
        field.each_integer([&](int64_t size) { shape.push_back(size); });
        break;
      default:
        field.skip();
    }
  }
  const size_t size = byte_count(values.type(), shape);
  require<LimitError>(size <= max_densified_bytes - densified_bytes_,
                      "the sparse tensors need {} bytes; the limit is {}", densified_bytes_ + size,
                      max_densified_bytes);
  densified_bytes_ += size;
  const size_t per_value = indices.shape().size() == 2 ? shape.size() : 1;
  require(values.size() == 0 ||
              (indices.type() == DataType::int64 && indices.size() == values.size() * per_value),
          "a sparse tensor of shape {} with {} values cannot have indices {}{}", shape, values.size(),
          indices.type(), Shape(indices.shape()));

  Tensor dense(values.type(), shape);
  auto* const target = static_cast<char*>(dense.data());
  std::fill_n(target, size, 0);
  const size_t width = size_of(values.type());
  for (size_t i = 0; i < values.size(); ++i) {
    const int64_t position =
        sparse_position(indices.values<int64_t>().subspan(i * per_value, per_value), shape);
    std::memcpy(target + position * width, static_cast<const char*>(values.data()) + i * width, width);
  }
  return with_own_text(std::move(dense));
}

}  // namespace plait::onnx
