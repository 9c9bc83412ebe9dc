// Run and RunAsync, which take arrays of names and values.
#include <plait/engine.hpp>

#include "request.hpp"
#include "status.hpp"

namespace plait::ort {
namespace {

Request request_for(const Session& session, const RunSettings* settings, Names input_names,
                    const Value* const* inputs, size_t input_count, Names output_names,
                    std::span<Value*> outputs) {
  Request request(session, settings);
  pointers_of(input_names, input_count, "inputs' names");
  pointers_of(inputs, input_count, "inputs");
  pointers_of(output_names, outputs.size(), "outputs' names");
  for (size_t i = 0; i < input_count; ++i) request.add_input(input_names[i], *inputs[i]);
  for (size_t i = 0; i < outputs.size(); ++i)
    request.add_output(output_names[i], outputs[i] != nullptr ? *outputs[i] : Value());
  return request;
}

/// Makes a handle wherever the caller gave null; or, if that fails, none at all.
void hand_over(const std::vector<Value>& results, std::span<Value*> outputs) {
  std::vector<std::unique_ptr<Value>> fresh(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i] == nullptr) fresh[i] = std::make_unique<Value>();
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (fresh[i]) outputs[i] = fresh[i].release();
    *outputs[i] = results[i];
  }
}

}  // namespace

void Run(Session& session, const RunSettings* settings, Names input_names, const Value* const* inputs,
         size_t input_count, Names output_names, size_t output_count, Value** outputs) {
  const std::span<Value*> places = array_of(outputs, output_count, "outputs");
  hand_over(request_for(session, settings, input_names, inputs, input_count, output_names, places).run(),
            places);
}

/// The callback owns the status that it gets.
void RunAsync(Session& session, const RunSettings* settings, Names input_names, const Value* const* inputs,
              size_t input_count, Names output_names, size_t output_count, Value** outputs,
              RunCallback callback, void* context) {
  expect(callback != nullptr, "RunAsync: the callback is null");
  const std::span<Value*> places = array_of(outputs, output_count, "outputs");
  auto request = std::make_shared<Request>(
      request_for(session, settings, input_names, inputs, input_count, output_names, places));
  // Only the run holds the request from here on, so that it is gone before the callback.
  Request& started = *request;
  // The callback may block, so it is a task of its own and delays no other run.
  started.start([request = std::move(request), places, callback, context](const Future& run) mutable {
    Status* status = nullptr;
    try {
      hand_over(request->results(run.get()), places);
    } catch (const std::exception& error) {
      status = status_of(error);
    }
    // The targets' allocators may be gone once the caller has heard.
    request.reset();
    engine::push([=] { callback(context, places.data(), status == nullptr ? places.size() : 0, status); },
                 {.lane = "host"});
  });
}

}  // namespace plait::ort
