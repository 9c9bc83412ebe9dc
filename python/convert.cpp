#include "convert.hpp"

#include <algorithm>

#include "device_tensors.hpp"
#include "nested_lists.hpp"
#include "numpy_array.hpp"
#include "text_values.hpp"

namespace plait::python {
namespace {

// Only the formats without a prefix: native byte order and sizes. The types of ml_dtypes have none.
bool holds(const Buffer& buffer, DataType type) {
  const std::string_view format = buffer->format != nullptr ? buffer->format : "B";
  if (format.size() != 1 || type >= DataType::bfloat16) return false;
  const char kind = name_of(type).front();
  const std::string_view letters = kind == 'f' ? "efd" : kind == 'i' ? "bhilq" : kind == 'u' ? "BHILQ" : "?";
  return letters.find(format[0]) != std::string_view::npos &&
         static_cast<size_t>(buffer->itemsize) == size_of(type);
}

Tensor borrow(const Buffer& buffer, DataType type) {
  return Tensor::borrow(type, {buffer->shape, static_cast<size_t>(buffer->ndim)}, buffer->buf);
}

std::string_view text_of(nb::handle string) {
  Py_ssize_t length = 0;
  const char* text = PyUnicode_AsUTF8AndSize(string.ptr(), &length);
  if (text == nullptr) throw nb::python_error();
  return {text, static_cast<size_t>(length)};
}

nb::module_ device_arrays() { return nb::module_::import_("plait._device_array"); }

const char* class_name(const Error& error) {
  if (dynamic_cast<const ModelError*>(&error)) return "ModelError";
  if (dynamic_cast<const UnsupportedError*>(&error)) return "UnsupportedError";
  if (dynamic_cast<const InputError*>(&error)) return "InputError";
  if (dynamic_cast<const DeviceError*>(&error)) return "DeviceError";
  if (dynamic_cast<const LimitError*>(&error)) return "LimitError";
  if (dynamic_cast<const Timeout*>(&error)) return "Timeout";
  if (dynamic_cast<const Cancelled*>(&error)) return "Cancelled";
  return "Error";
}

}  // namespace

nb::module_ arrays() { return nb::module_::import_("plait._arrays"); }

nb::str to_python(std::string_view text) {
  PyObject* decoded = PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace");
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(decoded);
}

nb::object to_python(const Tensor& tensor) {
  if (!tensor) return nb::none();
  if (tensor.is_sequence()) {
    nb::list items;
    for (const Tensor& item : tensor.items()) items.append(to_python(item));
    return items;
  }
  if (tensor.device() != "cpu") return device_arrays().attr("DeviceArray")(tensor);
  if (tensor.keys()) return map_to_python(tensor);
  return tensor.type() == DataType::string ? strings_to_python(tensor) : array_sharing(tensor);
}

nb::dict to_python(const Outputs& outputs) {
  nb::dict result;
  for (size_t i = 0; i < outputs.size(); ++i) result[to_python(outputs.name(i))] = to_python(outputs[i]);
  return result;
}

void set_python_error(const Error& error) {
  const nb::object type = nb::module_::import_("plait._errors").attr(class_name(error));
  PyErr_SetObject(type.ptr(), to_python(error.what()).ptr());
}

Buffer::Buffer(nb::handle object, int flags) : held_(PyObject_GetBuffer(object.ptr(), &view_, flags) == 0) {
  if (!held_) PyErr_Clear();
}

Buffer::~Buffer() {
  if (held_) PyBuffer_Release(&view_);
}

Tensor tensor_copied_from(nb::handle name, nb::handle array, DataType type) {
  if (type == DataType::string) return strings_from_python(name, array);
  const Buffer buffer(array, PyBUF_C_CONTIGUOUS);
  if (!buffer || static_cast<size_t>(buffer->itemsize) != size_of(type))
    throw InputError(std::string("the array ") + nb::repr(name).c_str() + " cannot be read");
  return borrow(buffer, type).clone();
}

Feeds::Feeds(const Model& model, const nb::dict& feeds, uintptr_t stream) : stream_(stream) {
  inputs_.reserve(feeds.size());
  for (const auto [key, value] : feeds) {
    if (!nb::isinstance<nb::str>(key)) {
      throw InputError(std::string("an input's name must be a str, not ") + nb::repr(key).c_str());
    }
    const std::string_view name = text_of(key);
    const TensorInfo* info = model.find_input(name);
    if (info == nullptr) {
      // The model explains a wrong name better than this could, and runs nothing.
      model.run({{name, {}}});
      continue;
    }
    inputs_.push_back({info->name, to_value(key, value, *info)});
  }
}

std::vector<Input> Feeds::borrow_outputs(const Model& model, const nb::dict& arrays) {
  std::vector<Input> outputs;
  for (const auto [key, array] : arrays) {
    const auto name = [wanted = key] { return std::string(nb::repr(wanted).c_str()); };
    const auto info = nb::isinstance<nb::str>(key)
                          ? std::ranges::find(model.outputs(), text_of(key), &TensorInfo::name)
                          : model.outputs().end();
    if (info == model.outputs().end())
      throw InputError("`out` names " + name() + ", which is no output of the model");
    const Buffer& buffer = buffers_.emplace_back(array, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT | PyBUF_WRITABLE);
    if (!buffer && nb::hasattr(array, "__dlpack_device__")) {
      if (const nb::object shared = device_arrays().attr("shared_for_output")(key, array, stream_);
          !shared.is_none()) {
        outputs.push_back({info->name, nb::cast<Tensor>(shared)});
        continue;
      }
    }
    if (!buffer || !holds(buffer, info->dtype))
      throw InputError("the array for the output " + name() + " must be writable, C-contiguous and " +
                       std::string(name_of(info->dtype)));
    outputs.push_back({info->name, borrow(buffer, info->dtype)});
  }
  return outputs;
}

Tensor Feeds::to_value(nb::handle name, nb::handle value, const TensorInfo& info) {
  if (info.optional && value.is_none()) return {};
  if (info.key_type != DataType::undefined) {
    const nb::object entries = arrays().attr("entries_of")(name, value);
    return Tensor::map(to_tensor(to_python(info.name + ".keys()"), entries[0], info.key_type),
                       to_tensor(name, entries[1], info.dtype));
  }
  if (!info.sequence) return to_tensor(name, value, info.dtype);
  if (!nb::isinstance<nb::list>(value) && !nb::isinstance<nb::tuple>(value)) {
    throw InputError("input '" + info.name + "' is a " + Py_TYPE(value.ptr())->tp_name +
                     ", but the model takes a list of arrays");
  }
  std::vector<Tensor> items;
  for (const nb::handle item : value) {
    const nb::str label = to_python(info.name + "[" + std::to_string(items.size()) + "]");
    const Tensor tensor = to_tensor(label, item, info.dtype);
    items.push_back(tensor.device() == "cpu" ? tensor : copy_to(tensor, "cpu", to_pointer(stream_)));
  }
  return Tensor::sequence(info.dtype, std::move(items));
}

Tensor Feeds::to_tensor(nb::handle name, nb::handle value, DataType type) {
  if (type == DataType::string) return strings_from_python(name, value);
  if (Tensor listed = from_nested_lists(value, type)) return listed;
  const Buffer& direct = buffers_.emplace_back(value, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT);
  if (direct && holds(direct, type)) return borrow(direct, type);
  if (!direct && nb::hasattr(value, "__dlpack_device__")) {
    if (const nb::object shared = device_arrays().attr("shared")(name, value, stream_); !shared.is_none())
      return nb::cast<Tensor>(shared);
  }
  const nb::object array = arrays().attr("convert")(name, value, to_python(name_of(type)));
  const Buffer& converted = buffers_.emplace_back(array, PyBUF_C_CONTIGUOUS);
  if (!converted) throw InputError(std::string("input ") + nb::repr(name).c_str() + " cannot be read");
  return borrow(converted, type);
}

}  // namespace plait::python
