#include "any.hpp"

#include "callable.hpp"
#include "callbacks.hpp"
#include "convert.hpp"

namespace plait::python {
namespace {

// Bounds the recursion, and so refuses a list that contains itself.
void require_depth(size_t depth) {
  constexpr size_t most = 64;
  if (depth > most) throw LimitError("lists are nested more than " + std::to_string(most) + " deep");
}

int64_t to_integer(nb::handle object) {
  int overflow = 0;
  const int64_t value = PyLong_AsLongLongAndOverflow(object.ptr(), &overflow);
  if (overflow != 0) throw InputError("an integer does not fit int64");
  return value;
}

Any::Bytes to_bytes(nb::handle object) {
  const Buffer buffer(object, PyBUF_SIMPLE);
  const auto* const first = static_cast<const std::byte*>(buffer->buf);
  return {first, first + buffer->len};
}

// `described` is an array and the number of its element type.
Tensor to_tensor(const nb::tuple& described) {
  const nb::object array = described[0];
  const Buffer buffer(array, PyBUF_C_CONTIGUOUS);
  if (!buffer) throw InputError("an array cannot be read");
  return Tensor::borrow(static_cast<DataType>(nb::cast<int32_t>(described[1])),
                        {buffer->shape, static_cast<size_t>(buffer->ndim)}, buffer->buf, share(array));
}

Any convert(nb::handle object, size_t depth) {
  PyObject* const raw = object.ptr();
  if (object.is_none()) return {};
  if (PyBool_Check(raw)) return raw == Py_True;
  if (PyLong_Check(raw)) return to_integer(object);
  if (PyFloat_Check(raw)) return PyFloat_AsDouble(raw);
  if (PyUnicode_Check(raw)) return to_text(object);
  if (PyBytes_Check(raw) || PyByteArray_Check(raw)) return to_bytes(object);
  if (PyList_Check(raw) || PyTuple_Check(raw)) {
    require_depth(depth + 1);
    Any::List items;
    // A tuple, since other threads can change a list while an item is converted.
    for (const nb::handle item : nb::tuple(object)) items.push_back(convert(item, depth + 1));
    return items;
  }
  if (PyCallable_Check(raw) != 0) return to_function(object);
  const nb::object plain =
      invoke(nb::module_::import_("plait._arrays").attr("plain"), nb::make_tuple(object));
  return PyTuple_Check(plain.ptr()) ? to_tensor(nb::borrow<nb::tuple>(plain)) : convert(plain, depth);
}

struct ToPython {
  size_t depth = 0;

  nb::object operator()(std::monostate /*none*/) const { return nb::none(); }
  nb::object operator()(bool value) const { return nb::bool_(value); }
  nb::object operator()(int64_t value) const { return nb::int_(value); }
  nb::object operator()(double value) const { return nb::float_(value); }
  nb::object operator()(const std::string& text) const { return to_python(text); }
  nb::object operator()(const Any::Bytes& bytes) const { return nb::bytes(bytes.data(), bytes.size()); }
  nb::object operator()(const Tensor& tensor) const { return to_python(tensor); }
  nb::object operator()(const Function& function) const { return from_function(function); }
  nb::object operator()(const Any::List& items) const {
    require_depth(depth + 1);
    nb::list result;
    for (const Any& item : items) result.append(std::visit(ToPython{depth + 1}, item.variant()));
    return result;
  }
};

}  // namespace

Any to_any(nb::handle object) { return convert(object, 0); }

nb::object from_any(const Any& value) { return std::visit(ToPython(), value.variant()); }

}  // namespace plait::python
