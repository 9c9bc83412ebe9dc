// The C interface to models, devices and reports: a thin layer over the C++ one.
#include "api/c_model.hpp"

#include <cstring>
#include <plait/plait.hpp>

#include "api/c_status.hpp"
#include "api/c_table.hpp"
#include "api/c_value.hpp"

using plait::InputError;
using plait::require;
using plait::detail::checked;
using plait::detail::guarded;
using plait::detail::not_null;

using plait::detail::OwnedInfo;

namespace {

const plait_tensor_info* info_at(const std::deque<OwnedInfo>& descriptions, size_t index) {
  return index < descriptions.size() ? &descriptions[index].info : nullptr;
}

std::vector<std::string> to_strings(const char* const* texts, size_t count, const char* name) {
  std::vector<std::string> result(count);
  for (size_t i = 0; i < count; ++i) result[i] = not_null(not_null(texts, name)[i], name);
  return result;
}

plait::LoadOptions to_cpp(const plait_load_options* given) {
  plait::LoadOptions options;
  if (checked(given, offsetof(plait_load_options, precision)) == nullptr) return options;
  if (given->size >= sizeof(plait_load_options)) {
    if (given->precision != nullptr) options.precision = given->precision;
    options.last_token_only = given->last_token_only != 0;
  }
  if (given->device_count != 0) options.device = to_strings(given->devices, given->device_count, "devices");
  if (given->output_count != 0) options.outputs = to_strings(given->outputs, given->output_count, "outputs");
  if (given->data_dir != nullptr) options.data_dir = given->data_dir;
  options.memory_limit = given->memory_limit;
  options.threads = given->threads;
  options.strict = given->strict != 0;
  options.optimize = given->no_optimize == 0;
  return options;
}

std::vector<plait::Input> to_cpp(const plait_input* given, size_t count) {
  std::vector<plait::Input> inputs(count);
  for (size_t i = 0; i < count; ++i) {
    const plait_input& input = not_null(given, "inputs")[i];
    inputs[i] = {not_null(input.name, "inputs[].name"), not_null(input.value, "inputs[].value")->tensor};
  }
  return inputs;
}

/// `out` gets the tensors that the result points to.
plait::RunOptions to_cpp(const plait_run_options* given, std::vector<plait::Input>& out) {
  plait::RunOptions options = plait::detail::stop_options(given);
  if (given == nullptr || given->size < sizeof(plait_run_options)) return options;
  options.out = out = to_cpp(given->out, given->out_count);
  if (given->state != nullptr) options.state = &given->state->state;
  if (given->output_device != nullptr) options.output_device = given->output_device;
  options.stream = given->stream;
  return options;
}

}  // namespace

plait::RunOptions plait::detail::stop_options(const plait_run_options* given) {
  RunOptions options;
  if (checked(given, offsetof(plait_run_options, out)) == nullptr) return options;
  if (given->timeout != 0) options.timeout.emplace(given->timeout);
  if (given->interrupted != nullptr)
    options.interrupted = [poll = given->interrupted, context = given->context] {
      return poll(context) != 0;
    };
  return options;
}

struct plait_future {
  plait::Future future;
  size_t output_count;
};

namespace {

// `run` is called only if there is room for the `wanted` outputs. With `infos`, it may leave some out.
void give_outputs(size_t wanted, plait::FunctionRef<plait::Outputs()> run, plait_value** outputs,
                  size_t count, const std::vector<plait::TensorInfo>* infos = nullptr) {
  require<InputError>(count == wanted, "there is room for {} outputs, but the model has {}", count, wanted);
  not_null(outputs, "outputs");
  const plait::Outputs results = run();
  std::vector<std::unique_ptr<plait_value>> values(count);
  for (size_t i = 0, next = 0; next < results.size(); ++i) {
    if (infos == nullptr || (*infos)[i].name == results.name(next))
      values[i].reset(new plait_value{results[next++]});
  }
  for (size_t i = 0; i < count; ++i) outputs[i] = values[i].release();
}

plait_status make_table(plait_table** result, plait::FunctionRef<void(plait_table&)> fill) {
  return guarded([&] {
    not_null(result, "table");
    auto table = std::make_unique<plait_table>();
    fill(*table);
    *result = table.release();
  });
}

}  // namespace

const char* plait_version() { return PLAIT_VERSION; }

plait_status plait_set_threads(unsigned threads) {
  return guarded([&] { plait::set_threads(threads); });
}

size_t plait_table_rows(const plait_table* table) { return table->rows.size(); }

const char* plait_table_cell(const plait_table* table, size_t row, size_t column) {
  return row < table->rows.size() && column < table->rows[row].size() ? table->rows[row][column].c_str()
                                                                      : nullptr;
}

void plait_table_release(plait_table* table) { delete table; }

plait_status plait_devices(plait_table** devices) {
  return make_table(devices, [](plait_table& table) {
    for (const auto& [name, type, description] : plait::devices())
      table.rows.push_back({name, type, description});
  });
}

plait_status plait_threads(plait_table** threads) {
  return make_table(threads, [](plait_table& table) {
    for (const auto& [name, id] : plait::threads()) table.rows.push_back({name, std::to_string(id)});
  });
}

plait_status plait_load(const char* path, const plait_load_options* options, plait_model** model) {
  return guarded([&] {
    not_null(model, "model");
    *model = new plait_model(plait::load(not_null(path, "path"), to_cpp(options)));
  });
}

plait_status plait_load_bytes(const void* bytes, size_t size, const plait_load_options* options,
                              plait_model** model) {
  return guarded([&] {
    not_null(model, "model");
    const std::span file(static_cast<const std::byte*>(not_null(bytes, "bytes")), size);
    *model = new plait_model(plait::load(file, to_cpp(options)));
  });
}

void plait_model_release(plait_model* model) { delete model; }
size_t plait_model_input_count(const plait_model* model) { return model->inputs.size(); }
size_t plait_model_output_count(const plait_model* model) { return model->outputs.size(); }

const plait_tensor_info* plait_model_input(const plait_model* model, size_t index) {
  return info_at(model->inputs, index);
}

const plait_tensor_info* plait_model_output(const plait_model* model, size_t index) {
  return info_at(model->outputs, index);
}

plait_status plait_model_metadata(const plait_model* model, plait_table** metadata) {
  return make_table(metadata, [&](plait_table& table) {
    for (const auto& [key, value] : not_null(model, "model")->model.metadata())
      table.rows.push_back({key, value});
  });
}

plait_status plait_model_placement(const plait_model* model, plait_table** placement) {
  return make_table(placement, [&](plait_table& table) {
    for (const auto& [node, op, device, reason] : not_null(model, "model")->model.placement()) {
      table.rows.push_back({node, op, device, reason});
    }
  });
}

plait_status plait_model_run(const plait_model* model, const plait_input* inputs, size_t input_count,
                             const plait_run_options* options, plait_value** outputs, size_t output_count) {
  return guarded([&] {
    not_null(model, "model");
    std::vector<plait::Input> out;
    const auto run = [&] { return model->model.run(to_cpp(inputs, input_count), to_cpp(options, out)); };
    give_outputs(model->outputs.size(), run, outputs, output_count, &model->model.outputs());
  });
}

plait_status plait_model_run_async(const plait_model* model, const plait_input* inputs, size_t input_count,
                                   const plait_run_options* options,
                                   void (*on_done)(void*, const plait_future*), void* context,
                                   plait_future** future) {
  return guarded([&] {
    not_null(future, "future");
    const size_t count = not_null(model, "model")->outputs.size();
    const auto notify = [=](const plait::Future& done) {
      const plait_future handle{done, count};
      if (on_done != nullptr) on_done(context, &handle);
    };
    std::vector<plait::Input> out;
    *future = new plait_future{
        model->model.run_async(to_cpp(inputs, input_count), to_cpp(options, out), notify), count};
  });
}

plait_status plait_future_get(const plait_future* future, plait_value** outputs, size_t output_count) {
  return guarded([&] {
    give_outputs(
        not_null(future, "future")->output_count, [&] { return future->future.get(); }, outputs,
        output_count);
  });
}

int plait_future_done(const plait_future* future) { return future->future.done() ? 1 : 0; }
void plait_future_cancel(const plait_future* future) { future->future.cancel(); }
void plait_future_release(plait_future* future) { delete future; }

plait_status plait_report(int kind, const char* path, const plait_load_options* options,
                          const plait_input* inputs, size_t input_count, char** json) {
  return guarded([&] {
    not_null(json, "json");
    const std::vector<plait::Input> run = to_cpp(inputs, input_count);
    const std::string text =
        plait::report(static_cast<plait::Report>(kind), not_null(path, "path"), to_cpp(options), {&run, 1});
    char* copy = strdup(text.c_str());
    if (copy == nullptr) throw std::bad_alloc();
    *json = copy;
  });
}
