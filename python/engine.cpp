#include "engine.hpp"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "callbacks.hpp"
#include "convert.hpp"
#include "gil.hpp"

namespace plait::python {
namespace {

using namespace nb::literals;

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const PythonFailure& failure) {
    PyErr_SetObject(nb::handle(failure.object.get()).type().ptr(), failure.object.get());
  }
}

// The GIL is kept: the engine never waits for it under a lock, and winning it back could take 5 ms.
void push(nb::handle function, bool completes_later, std::vector<engine::Var> reads,
          std::vector<engine::Var> writes, int priority, std::string lane) {
  const engine::TaskOptions options{std::move(reads), std::move(writes), priority, std::move(lane)};
  if (!completes_later) {
    return engine::push([task = share(function)] { call(task, [] { return nb::tuple(); }); }, options);
  }
  auto start = [task = share(function)](const engine::Completion& done) {
    call(task, [&] { return nb::make_tuple(nb::cast(done, nb::rv_policy::copy)); });
  };
  engine::push_async(std::move(start), options);
}

void complete(const engine::Completion& done, nb::handle error) {
  if (error.is_none()) return done();
  if (PyExceptionInstance_Check(error.ptr()) == 0) {
    throw InputError(std::string("a task completes with None or an exception, not ") +
                     nb::repr(error).c_str());
  }
  done(std::make_exception_ptr(PythonFailure(error)));
}

// `on_done` gets the finished run, on the run's thread.
Future run_async(const Model& model, const nb::dict& inputs, nb::handle cancel, nb::handle on_done,
                 const std::vector<size_t>& wanted, nb::handle profile) {
  const Feeds feeds(model, inputs);
  RunOptions options{.wanted = wanted};
  if (!profile.is_none()) options.profile = &nb::cast<Profile&>(profile);
  if (!cancel.is_none()) options.cancel = &nb::cast<Flag&>(cancel).value;
  auto finish = [callback = share(on_done), flag = share(cancel), kept = share(profile)](const Future& run) {
    call(callback, [&] { return nb::make_tuple(nb::cast(run, nb::rv_policy::copy)); });
  };
  const WithoutGil released;
  return model.run_async(feeds.inputs(), options, std::move(finish));
}

nb::list list_threads() {
  nb::list result;
  for (const ThreadInfo& thread : threads()) result.append(nb::make_tuple(to_python(thread.name), thread.id));
  return result;
}

nb::dict list_memory() {
  nb::dict result;
  for (const auto& [device, use] : memory()) result[to_python(device)] = nb::make_tuple(use.live, use.peak);
  return result;
}

}  // namespace

void define_engine(nb::module_& module) {
  nb::register_exception_translator(translate);

  nb::class_<engine::Var>(module, "Var").def(nb::init<>()).def("wait", [](const engine::Var& var) {
    interruptibly([&](const Poll& poll) { var.wait(poll); });
  });
  nb::class_<engine::Completion>(module, "Completion")
      .def("__call__", complete, "error"_a.none() = nb::none());
  module.def("push", push);
  module.def("wait_all", [] { interruptibly(engine::wait_all); });
  module.def("start", engine::start, nb::call_guard<WithoutGil>());
  module.def("stop", [] { interruptibly(engine::stop); });
  module.def("close_gate", close_gate);

  nb::class_<Future>(module, "Run")
      .def("outputs", [](const Future& run) { return to_python(run.get()); })
      .def("cancel", &Future::cancel);
  module.def("run_async", run_async, "model"_a, "inputs"_a, "cancel"_a.none(), "on_done"_a, "wanted"_a,
             "profile"_a.none());

  module.def("threads", list_threads);
  module.def("memory", list_memory);
  nb::class_<Trace>(module, "Trace")
      .def(nb::init<const std::filesystem::path&>())
      .def("close", &Trace::close, nb::call_guard<WithoutGil>());
}

}  // namespace plait::python
