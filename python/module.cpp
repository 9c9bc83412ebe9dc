// plait._core, the native half of the Python package. The documented interface lies in plait/*.py.
#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "convert.hpp"
#include "device_tensors.hpp"
#include "engine.hpp"
#include "functions.hpp"
#include "generate.hpp"
#include "gil.hpp"

namespace plait::python {
namespace {

using namespace nb::literals;

nb::object dimension(const Dimension& size) {
  if (const auto* number = std::get_if<int64_t>(&size)) return nb::int_(*number);
  if (const auto* name = std::get_if<std::string>(&size)) return to_python(*name);
  return nb::none();
}

using Sizes = std::optional<std::vector<Dimension>>;

nb::list describe(const std::vector<TensorInfo>& infos, Sizes TensorInfo::*which = &TensorInfo::shape) {
  nb::list result;
  for (const TensorInfo& info : infos) {
    nb::list sizes;
    for (const Dimension& size : (info.*which).value_or(std::vector<Dimension>()))
      sizes.append(dimension(size));
    const nb::object shape = info.*which ? nb::object(sizes) : nb::none();
    result.append(nb::make_tuple(to_python(info.name), to_python(name_of(info.dtype)), shape));
  }
  return result;
}

/// By name, whether each input and output is a sequence, whether it is optional, and the type of its keys or
/// "undefined".
nb::dict containers(const Model& model) {
  nb::dict result;
  for (const auto* infos : {&model.inputs(), &model.optional_inputs(), &model.outputs()}) {
    for (const TensorInfo& info : *infos)
      result[to_python(info.name)] =
          nb::make_tuple(info.sequence, info.optional, to_python(name_of(info.key_type)));
  }
  return result;
}

nb::dict metadata(const Model& model) {
  nb::dict result;
  for (const auto& [key, value] : model.metadata()) result[to_python(key)] = to_python(value);
  return result;
}

nb::tuple info(const Model& model) {
  const ModelInfo& file = model.info();
  return nb::make_tuple(to_python(file.producer), to_python(file.graph_name), to_python(file.domain),
                        to_python(file.description), to_python(file.graph_description), file.version);
}

nb::list placement(const Model& model) {
  nb::list result;
  for (const Placement& item : model.placement()) {
    result.append(
        nb::make_tuple(to_python(item.node), to_python(item.op), item.device, to_python(item.reason)));
  }
  return result;
}

Outputs run_interruptibly(const Model& model, const Feeds& feeds, RunOptions options) {
  Outputs outputs;
  const auto work = [&](const Poll& poll) {
    options.interrupted = poll;
    outputs = model.run(feeds.inputs(), options);
  };
  interruptibly(std::ref(work));
  return outputs;
}

nb::dict run(const Model& model, const nb::dict& inputs, std::optional<double> timeout, const Flag* cancel,
             const std::optional<nb::dict>& out, State* state, std::string_view output_device,
             uintptr_t stream) {
  Feeds feeds(model, inputs, stream);
  const std::vector<Input> given = out ? feeds.borrow_outputs(model, *out) : std::vector<Input>();
  RunOptions options{
      .out = given, .state = state, .output_device = output_device, .stream = to_pointer(stream)};
  if (timeout) options.timeout.emplace(*timeout);
  if (cancel != nullptr) options.cancel = &cancel->value;
  nb::dict results = to_python(run_interruptibly(model, feeds, std::move(options)));
  if (out) results.update(*out);
  return results;
}

/// The outputs at these positions, in that order, with None for those in `out`. It serves plait.ort, whose
/// runs may take microseconds.
nb::list run_for(const Model& model, const std::vector<size_t>& wanted, const nb::dict& inputs,
                 const Flag* cancel, Profile* profile, const std::optional<nb::dict>& out,
                 std::string_view output_device, uintptr_t stream) {
  Feeds feeds(model, inputs, stream);
  const std::vector<Input> given = out ? feeds.borrow_outputs(model, *out) : std::vector<Input>();
  const Outputs outputs = run_interruptibly(model, feeds,
                                            {.cancel = cancel != nullptr ? &cancel->value : nullptr,
                                             .out = given,
                                             .wanted = wanted,
                                             .profile = profile,
                                             .output_device = output_device,
                                             .stream = to_pointer(stream)});
  nb::list results;
  for (const size_t position : wanted) {
    const bool is_given = std::ranges::count(given, outputs.name(position), &Input::name) > 0;
    results.append(is_given ? nb::none() : to_python(outputs[position]));
  }
  return results;
}

/// The model, and the warning that loading it gave, which may be empty.
template <class Source>
nb::tuple load_with_warning(const Source& source, LoadOptions options) {
  std::string warning;
  options.warn = [&](const std::string& message) { warning = message; };
  Model model = [&] {
    const WithoutGil released;
    return load(source, options);
  }();
  return nb::make_tuple(std::move(model), to_python(warning));
}

nb::tuple load_file(const std::filesystem::path& path, const LoadOptions& options) {
  return load_with_warning(path, options);
}

nb::tuple load_bytes(nb::handle bytes, const LoadOptions& options) {
  const Buffer buffer(bytes, PyBUF_SIMPLE);
  if (!buffer) throw InputError("a model's bytes must be contiguous");
  return load_with_warning(std::span(static_cast<const std::byte*>(buffer->buf), buffer->len), options);
}

nb::list list_devices() {
  nb::list result;
  const std::vector<Device> known = [] {
    const WithoutGil released;  // a driver may take long to answer
    return devices();
  }();
  for (const Device& device : known) {
    result.append(nb::make_tuple(device.name, device.type, device.description));
  }
  return result;
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    set_python_error(error);
  }
}

void define(nb::module_& module) {
  // Daemon threads may rightly still hold models at exit.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);

  nb::class_<Flag>(module, "Flag")
      .def(nb::init<>())
      .def_prop_rw(
          "value", [](const Flag& flag) { return flag.value.load(); },
          [](Flag& flag, bool value) { flag.value = value; });

  nb::class_<LoadOptions>(module, "LoadOptions")
      .def(nb::init<>())
      .def_rw("device", &LoadOptions::device)
      .def_rw("threads", &LoadOptions::threads)
      .def_rw("precision", &LoadOptions::precision)
      .def_rw("last_token_only", &LoadOptions::last_token_only)
      .def_rw("strict", &LoadOptions::strict)
      .def_rw("outputs", &LoadOptions::outputs)
      .def_rw("optimize", &LoadOptions::optimize)
      .def_rw("data_dir", &LoadOptions::data_dir)
      .def_rw("memory_limit", &LoadOptions::memory_limit)
      .def_rw("rewrite", &LoadOptions::rewrite)
      .def_rw("keep_memory", &LoadOptions::keep_memory)
      .def_rw("sizes", &LoadOptions::sizes)
      .def_rw("denoted_sizes", &LoadOptions::denoted_sizes)
      .def_rw("seed", &LoadOptions::seed)
      .def("add_initializer",
           [](LoadOptions& options, const std::string& name, nb::handle array, int type) {
             options.initializers[name] =
                 tensor_copied_from(to_python(name), array, static_cast<DataType>(type));
           })
      .def(
          "add_data",
          [](LoadOptions& options, const std::string& location, const nb::bytes& bytes) {
            options.data[location] = {static_cast<const std::byte*>(bytes.data()), bytes.size()};
          },
          nb::keep_alive<1, 3>());

  nb::class_<Profile>(module, "Profile")
      .def(nb::init<>())
      .def("start_ns", &Profile::start_ns)
      .def("save", &Profile::save);

  define_generation(module);
  nb::class_<Model>(module, "Model")
      .def("inputs", [](const Model& model) { return describe(model.inputs()); })
      .def("optional_inputs", [](const Model& model) { return describe(model.optional_inputs()); })
      .def("outputs", [](const Model& model) { return describe(model.outputs()); })
      .def("declared_outputs",
           [](const Model& model) { return describe(model.outputs(), &TensorInfo::declared_shape); })
      .def("unused_initializers", [](const Model& model) { return model.info().unused_initializers; })
      .def("run_for", run_for, nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg().none(),
           nb::arg(), nb::arg())
      .def("containers", containers)
      .def("metadata", metadata)
      .def("info", info)
      .def("data_files", [](const Model& model) { return model.info().data_files; })
      .def("placement", placement)
      .def("run", run, "inputs"_a, "timeout"_a.none(), "cancel"_a.none(), "out"_a = nb::none(),
           "state"_a = nb::none(), "output_device"_a = "", "stream"_a = 0)
      .def("state", [](const Model& model, int64_t capacity, std::map<std::string, std::string> carry) {
        return model.state({capacity, std::move(carry)});
      });

  module.def("load_file", load_file);
  module.def("load_bytes", load_bytes);
  module.def("devices", list_devices);
  module.def("load_plugin", load_plugin, nb::call_guard<WithoutGil>());
  module.def("set_threads", set_threads, nb::call_guard<WithoutGil>());
  define_device_tensors(module);
  define_engine(module);
  define_functions(module);
  module.attr("version") = to_python(version());
}

}  // namespace
}  // namespace plait::python

NB_MODULE(_core, module) { plait::python::define(module); }  // NOLINT(performance-unnecessary-value-param)
