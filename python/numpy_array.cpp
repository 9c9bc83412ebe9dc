#include "numpy_array.hpp"

#include <array>

#include "convert.hpp"

namespace plait::python {
namespace {

/// Positions in numpy's table, which its releases keep.
enum class Slot { array_type = 2, new_from_descr = 94, set_base_object = 282 };
constexpr int writable = 0x400;

// The GIL guards these, and they are never freed.
void** numpy_table = nullptr;
std::array<nb::handle, 32> dtypes;  // by DataType

template <class T>
T* from_numpy(Slot slot) {
  if (numpy_table == nullptr) {
    const nb::object home = nb::module_::import_("numpy").attr("empty").attr("__self__");
    numpy_table = static_cast<void**>(nb::capsule(home.attr("_ARRAY_API")).data());
  }
  return reinterpret_cast<T*>(numpy_table[static_cast<int>(slot)]);
}

nb::object new_array(DataType type, std::span<const int64_t> shape, void* data) {
  nb::handle& dtype = dtypes.at(static_cast<size_t>(type));
  if (!dtype) dtype = arrays().attr("dtype_named")(to_python(name_of(type))).release();
  using New = PyObject*(void*, PyObject*, int, const int64_t*, const int64_t*, void*, int, PyObject*);
  PyObject* const array = from_numpy<New>(Slot::new_from_descr)(
      from_numpy<void>(Slot::array_type), dtype.inc_ref().ptr(), static_cast<int>(shape.size()), shape.data(),
      nullptr, data, data != nullptr ? writable : 0, nullptr);
  if (array == nullptr) throw nb::python_error();
  return nb::steal(array);
}

}  // namespace

nb::object array_sharing(const Tensor& tensor) {
  nb::object array = new_array(tensor.type(), tensor.shape(), tensor.data());
  nb::capsule owner(new Tensor(tensor), [](void* held) noexcept { delete static_cast<Tensor*>(held); });
  if (from_numpy<int(PyObject*, PyObject*)>(Slot::set_base_object)(array.ptr(), owner.release().ptr()) != 0)
    throw nb::python_error();
  return array;
}

nb::object array_of_objects(std::span<const int64_t> shape) {
  return new_array(DataType::string, shape, nullptr);
}

}  // namespace plait::python
