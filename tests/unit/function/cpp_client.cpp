// A client of named functions in C++.
#include <cstdio>
#include <cstring>
#include <future>
#include <plait/error.hpp>
#include <plait/function.hpp>

#include "clients.h"

namespace plait {
namespace {

std::string describe(const Any& value) {
  if (value.is_none()) return "none";
  if (value.is<bool>()) return value.as<bool>() ? "bool 1" : "bool 0";
  if (value.is<int64_t>()) return "integer " + std::to_string(value.as<int64_t>());
  if (value.is<double>()) return "real " + std::to_string(value.as<double>());
  if (value.is<std::string>()) return "string " + value.as<std::string>();
  if (value.is<Any::Bytes>()) return "bytes " + std::to_string(value.as<Any::Bytes>().size());
  if (value.is<Tensor>()) return "tensor " + std::to_string(static_cast<int>(value.as<Tensor>().type()));
  if (value.is<Function>()) return "function";
  std::string text;
  for (const Any& item : value.as<Any::List>()) text.append(text.empty() ? "" : ", ").append(describe(item));
  return "[" + text + "]";
}

Any apply(const Call& call) {
  const Function target =
      call[0].is<Function>() ? call[0].as<Function>() : function(call[0].as<std::string>());
  return target.call({Any::List(call.positional.begin() + 1, call.positional.end()), call.keywords});
}

// In the order of plait_status, from 1.
template <class... Errors>
struct Classes {
  static void raise(int64_t status, const std::string& message) {
    ((--status == 0 ? throw Errors(message) : void()), ...);
  }
  static int64_t status_of(const std::exception& error) {
    int64_t status = 0, found = 0;
    ((++status, found = dynamic_cast<const Errors*>(&error) != nullptr ? status : found), ...);
    return found;
  }
};
using Errors =
    Classes<Error, ModelError, UnsupportedError, InputError, DeviceError, LimitError, Timeout, Cancelled>;

Any attempt(const Call& call) {
  try {
    apply(call);
    return Any::List{0, ""};
  } catch (const Error& error) {
    return Any::List{Errors::status_of(error), error.what()};
  }
}

Any fail(const Call& call) {
  Errors::raise(call[0].as<int64_t>(), call[1].as<std::string>());
  return {};
}

int64_t times_of(const Call& call) { return call.find("times") ? call["times"].as<int64_t>() : 2; }

Any repeat(const Call& call) {
  const Tensor& x = call[0].as<Tensor>();
  std::vector<int64_t> shape(x.shape().begin(), x.shape().end());
  shape.at(0) *= times_of(call);
  Tensor y(x.type(), shape);
  for (int64_t i = 0; i < times_of(call); ++i)
    std::memcpy(static_cast<char*>(y.data()) + i * x.bytes(), x.data(), x.bytes());
  return y;
}

std::vector<TensorInfo> infer_repeat(std::vector<TensorInfo> inputs, const Call& attributes) {
  auto& shape = inputs.at(0).shape;
  if (!shape || shape->empty()) throw InputError("the input has no first axis");
  if (auto* size = std::get_if<int64_t>(shape->data())) *size *= times_of(attributes);
  return inputs;
}

// Calls what it keeps once main has returned, and so after any interpreter has gone.
struct AtExit {
  ~AtExit() {  // NOLINT(bugprone-exception-escape)
    if (!kept.is_none()) std::puts(describe(attempt({.positional = {kept}})).c_str());
  }
  Any kept;
} at_exit;

}  // namespace
}  // namespace plait

void register_cpp_client() {
  using namespace plait;
  const auto add = [](const char* name, Function::Body body) {
    register_function(name, Function(std::move(body)), true);
  };
  add("cpp.echo", [](const Call& call) { return call[0]; });
  add("cpp.describe", [](const Call& call) { return describe(call[0]); });
  add("cpp.apply", plait::apply);
  add("cpp.attempt", attempt);
  add("cpp.fail", fail);
  add("cpp.apply_on_thread",
      [](const Call& call) { return std::async(std::launch::async, plait::apply, call).get(); });
  add("cpp.call_at_exit", [](const Call& call) { return std::exchange(at_exit.kept, call[0]); });
  register_op("cpp", "Repeat", Function(repeat), infer_repeat, true);
}
