// The C interface to the dependency engine: a thin layer over the C++ one.
#include <plait/engine.h>

#include <plait/engine.hpp>

#include "api/c_status.hpp"

namespace engine = plait::engine;
using plait::detail::checked;
using plait::detail::guarded;
using plait::detail::not_null;

struct plait_var {
  engine::Var var;
};

struct plait_completion {
  engine::Completion complete;
};

namespace {

std::shared_ptr<void> hold(void* context, const plait_task_options* options) {
  const auto release = checked(options) != nullptr ? options->release : nullptr;
  return {context, [release](void* held) {
            if (release != nullptr) release(held);
          }};
}

std::exception_ptr to_failure(plait_status status, const char* text) {
  const std::string message =
      text != nullptr && *text != '\0' ? text : fmt::format("a task failed with status {}", int{status});
  return plait::detail::to_exception(status, message);
}

std::vector<engine::Var> to_vars(plait_var* const* given, size_t count, const char* name) {
  std::vector<engine::Var> vars;
  vars.reserve(count);
  for (size_t i = 0; i < count; ++i) vars.push_back(not_null(not_null(given, name)[i], name)->var);
  return vars;
}

engine::TaskOptions to_task_options(const plait_task_options* given) {
  if (checked(given) == nullptr) return {};
  return {.reads = to_vars(given->reads, given->read_count, "reads"),
          .writes = to_vars(given->writes, given->write_count, "writes"),
          .priority = given->priority,
          .lane = given->lane != nullptr ? given->lane : "host"};
}

}  // namespace

plait_status plait_var_create(void (*on_free)(void*), void* context, plait_var** var) {
  return guarded([&] {
    not_null(var, "var");
    *var = on_free != nullptr ? new plait_var{engine::Var([=] { on_free(context); })} : new plait_var;
  });
}

plait_status plait_var_wait(const plait_var* var) {
  return guarded([&] { not_null(var, "var")->var.wait(); });
}

void plait_var_release(plait_var* var) { delete var; }

plait_status plait_engine_push(plait_status (*task)(void*), void* context,
                               const plait_task_options* options) {
  return guarded([&] {
    // Made first, so that the context is released on every path, and by the task if there is one.
    auto held = hold(context, options);
    not_null(task, "task");
    auto body = [task, held = std::move(held)] {
      plait::detail::throw_if_failed("a task", [&] { return task(held.get()); });
    };
    engine::push(std::move(body), to_task_options(options));
  });
}

plait_status plait_fail(plait_status status, const char* message) {
  return guarded([&] {
    if (status != PLAIT_OK) std::rethrow_exception(to_failure(status, message));
  });
}

plait_status plait_engine_push_async(void (*task)(void*, plait_completion*), void* context,
                                     const plait_task_options* options) {
  return guarded([&] {
    auto held = hold(context, options);
    not_null(task, "task");
    auto body = [task, held = std::move(held)](engine::Completion complete) {
      task(held.get(), new plait_completion{std::move(complete)});
    };
    engine::push_async(std::move(body), to_task_options(options));
  });
}

plait_status plait_complete(plait_completion* completion, plait_status status, const char* message) {
  const std::unique_ptr<plait_completion> owned(completion);
  return guarded([&] { not_null(completion, "completion")->complete(to_failure(status, message)); });
}

plait_status plait_engine_wait_all() {
  return guarded([] { engine::wait_all(); });
}

plait_status plait_engine_start() {
  return guarded([] { engine::start(); });
}

plait_status plait_engine_stop() {
  return guarded([] { engine::stop(); });
}
