#include "functions.hpp"

#include "callable.hpp"
#include "convert.hpp"

namespace plait::python {
namespace {

using namespace nb::literals;

Any to_triple(const TensorInfo& info) {
  if (info.dtype == DataType::undefined) return {};
  Any::List sizes;
  for (const Dimension& size : info.shape.value_or(std::vector<Dimension>())) {
    Any& item = sizes.emplace_back();
    if (const auto* number = std::get_if<int64_t>(&size)) item = *number;
  }
  Any::List triple{info.name, std::string(name_of(info.dtype)), std::move(sizes)};
  if (!info.shape) triple.back() = {};
  return triple;
}

TensorInfo from_pair(const Any::List& pair) {
  TensorInfo info{.dtype = static_cast<DataType>(pair.at(0).as<int64_t>())};
  if (pair.at(1).is_none()) return info;
  std::vector<Dimension>& sizes = info.shape.emplace();
  for (const Any& size : pair[1].as<Any::List>()) {
    Dimension& item = sizes.emplace_back();
    if (!size.is_none()) item = size.as<int64_t>();
  }
  return info;
}

// plait/_functions.py makes `adapted` from the user's rule.
ShapeRule to_rule(nb::handle adapted) {
  if (adapted.is_none()) return {};
  return [rule = to_function(adapted)](const std::vector<TensorInfo>& inputs, Call call) {
    for (const TensorInfo& input : inputs) call.add(to_triple(input));
    const Any answer = rule.call(call);
    std::vector<TensorInfo> outputs;
    for (const Any& pair : answer.as<Any::List>()) outputs.push_back(from_pair(pair.as<Any::List>()));
    return outputs;
  };
}

nb::list list_functions() {
  nb::list result;
  for (const std::string& name : functions()) result.append(to_python(name));
  return result;
}

}  // namespace

// The GIL is kept throughout: the registry never waits for it under its lock.
void define_functions(nb::module_& module) {
  define_callables(module);
  module.def("register", [](nb::handle name, nb::handle callable, bool override) {
    register_function(to_text(name), to_function(callable), override);
  });
  module.def(
      "register_op",
      [](nb::handle domain, nb::handle op, nb::handle compute, nb::handle rule, bool override) {
        register_op(to_text(domain), to_text(op), to_function(compute), to_rule(rule), override);
      },
      "domain"_a, "op"_a, "compute"_a, "rule"_a.none(), "override"_a);
  module.def("function", [](nb::handle name) { return from_function(function(to_text(name))); });
  module.def("unregister", [](nb::handle name) { unregister(to_text(name)); });
  module.def("functions", list_functions);
}

}  // namespace plait::python
