// The C interface to named functions and custom operators: a thin layer over the C++ one.
#include <plait/plait.h>

#include <utility>

#include "api/c_any.hpp"
#include "api/c_status.hpp"
#include "api/c_table.hpp"

using plait::Any;
using plait::Call;
using plait::Function;
using plait::TensorInfo;
using plait::detail::from_c;
using plait::detail::guarded;
using plait::detail::Lender;
using plait::detail::not_null;

struct plait_result {
  // The view points into the value, so neither may move.
  struct Held {
    explicit Held(Any given) : value(std::move(given)), view(lender.lend(value)) {}
    Any value;
    Lender lender;
    plait_any view;
  };
  std::unique_ptr<Held> held;  // null for none
};

namespace {

Any call_c(plait_callback callback, void* context, const Call& call) {
  Lender lender;
  const plait_call view = lender.lend(call);
  plait_result result;
  plait::detail::throw_if_failed("a function", [&] { return callback(context, &view, &result); });
  return result.held ? std::move(result.held->value) : Any();
}

Any to_pair(const TensorInfo& info) {
  if (info.dtype == plait::DataType::undefined) return {};
  Any::List sizes;
  for (const plait::Dimension& size : info.shape.value_or(std::vector<plait::Dimension>())) {
    Any& item = sizes.emplace_back();
    if (const auto* number = std::get_if<int64_t>(&size)) item = *number;
  }
  Any::List pair{static_cast<int32_t>(info.dtype), std::move(sizes)};
  if (!info.shape) pair.back() = {};
  return pair;
}

bool is_pair(const Any& value) {
  if (!value.is<Any::List>()) return false;
  const auto& items = value.as<Any::List>();
  return items.size() == 2 && items[0].is<int64_t>() && std::in_range<int32_t>(items[0].as<int64_t>()) &&
         (items[1].is_none() || items[1].is<Any::List>());
}

TensorInfo from_pair(const Any& value) {
  plait::require<plait::InputError>(is_pair(value), "its rule returned {}; expected [element type, shape]",
                                    value.is<Any::List>() ? "a list of another form" : value.kind());
  const auto& items = value.as<Any::List>();
  TensorInfo info{.dtype = static_cast<plait::DataType>(items[0].as<int64_t>())};
  if (items[1].is_none()) return info;
  std::vector<plait::Dimension>& sizes = info.shape.emplace();
  for (const Any& size : items[1].as<Any::List>()) {
    plait::Dimension& item = sizes.emplace_back();
    if (!size.is_none()) item = size.as<int64_t>();
  }
  return info;
}

plait::ShapeRule to_rule(const plait_function* infer) {
  if (infer == nullptr) return {};
  return [function = infer->function](const std::vector<TensorInfo>& inputs, Call call) {
    for (const TensorInfo& input : inputs) call.add(to_pair(input));
    const Any answer = function.call(call);
    if (is_pair(answer) || !answer.is<Any::List>()) return std::vector{from_pair(answer)};
    std::vector<TensorInfo> outputs;
    for (const Any& item : answer.as<Any::List>()) outputs.push_back(from_pair(item));
    return outputs;
  };
}

}  // namespace

plait_status plait_result_set(plait_result* result, const plait_any* value) {
  return guarded([&] {
    not_null(result, "result")->held =
        std::make_unique<plait_result::Held>(from_c(*not_null(value, "value")));
  });
}

const plait_any* plait_result_get(const plait_result* result) {
  static constexpr plait_any none{};
  return result->held ? &result->held->view : &none;
}

void plait_result_release(plait_result* result) { delete result; }

plait_status plait_function_create(plait_callback callback, void* context, void (*release)(void*),
                                   plait_function** function) {
  return guarded([&] {
    // Made first, so that the context is released on every path.
    const std::shared_ptr<void> held(context, [release](void* given) {
      if (release != nullptr) release(given);
    });
    not_null(callback, "callback");
    not_null(function, "function");
    *function = new plait_function{
        Function([callback, held](const Call& call) { return call_c(callback, held.get(), call); })};
  });
}

plait_status plait_function_call(const plait_function* function, const plait_call* call,
                                 plait_result** result) {
  return guarded([&] {
    not_null(result, "result");
    Any value = not_null(function, "function")->function.call(call != nullptr ? from_c(*call) : Call());
    *result = new plait_result{std::make_unique<plait_result::Held>(std::move(value))};
  });
}

void plait_function_retain(plait_function* function) { ++function->references; }

void plait_function_release(plait_function* function) {
  if (function != nullptr && --function->references == 0) delete function;
}

plait_status plait_register(const char* name, const plait_function* function, int override) {
  return guarded([&] {
    plait::register_function(not_null(name, "name"), not_null(function, "function")->function, override != 0);
  });
}

plait_status plait_unregister(const char* name) {
  return guarded([&] { plait::unregister(not_null(name, "name")); });
}

plait_status plait_function_find(const char* name, plait_function** function) {
  return guarded([&] {
    not_null(function, "function");
    *function = new plait_function{plait::function(not_null(name, "name"))};
  });
}

plait_status plait_functions(plait_table** names) {
  return guarded([&] {
    not_null(names, "names");
    auto table = std::make_unique<plait_table>();
    for (const std::string& name : plait::functions()) table->rows.push_back({name});
    *names = table.release();
  });
}

plait_status plait_register_op(const char* domain, const char* op, const plait_function* compute,
                               const plait_function* infer, int override) {
  return guarded([&] {
    plait::register_op(not_null(domain, "domain"), not_null(op, "op"), not_null(compute, "compute")->function,
                       to_rule(infer), override != 0);
  });
}
