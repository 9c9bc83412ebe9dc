// The C interface to models, devices and reports: a thin layer over the C++ one.
#include <cstring>
#include <deque>
#include <plait/plait.hpp>

#include "api/c_status.hpp"
#include "api/c_value.hpp"

using plait::InputError;
using plait::require;
using plait::detail::guarded;
using plait::detail::not_null;

namespace {

// A TensorInfo in C's terms. It points into that, and into itself.
struct Description {
  explicit Description(const plait::TensorInfo& source) {
    if (source.shape) {
      for (const plait::Dimension& size : *source.shape) add(size);
    }
    info = {source.name.c_str(), static_cast<int32_t>(source.dtype),
            source.shape ? static_cast<int32_t>(shape.size()) : -1, shape.data(), names.data()};
  }
  void add(const plait::Dimension& size) {
    const auto* number = std::get_if<int64_t>(&size);
    const auto* name = std::get_if<std::string>(&size);
    shape.push_back(number != nullptr ? *number : -1);
    names.push_back(name != nullptr ? name->c_str() : nullptr);
  }

  std::vector<int64_t> shape;
  std::vector<const char*> names;
  plait_tensor_info info{};
};

const plait_tensor_info* info_at(const std::deque<Description>& descriptions, size_t index) {
  return index < descriptions.size() ? &descriptions[index].info : nullptr;
}

// Null if the caller gave none.
template <class Options>
const Options* checked(const Options* options) {
  if (options == nullptr) return nullptr;
  require<InputError>(options->size >= sizeof(Options), "the options' size is {}; set it to their sizeof, {}",
                      options->size, sizeof(Options));
  return options;
}

std::vector<std::string> to_strings(const char* const* texts, size_t count, const char* name) {
  std::vector<std::string> result(count);
  for (size_t i = 0; i < count; ++i) result[i] = not_null(not_null(texts, name)[i], name);
  return result;
}

plait::LoadOptions to_cpp(const plait_load_options* given) {
  plait::LoadOptions options;
  if (checked(given) == nullptr) return options;
  if (given->device_count != 0) options.device = to_strings(given->devices, given->device_count, "devices");
  if (given->output_count != 0) options.outputs = to_strings(given->outputs, given->output_count, "outputs");
  if (given->data_dir != nullptr) options.data_dir = given->data_dir;
  options.memory_limit = given->memory_limit;
  options.threads = given->threads;
  options.strict = given->strict != 0;
  options.optimize = given->no_optimize == 0;
  return options;
}

plait::RunOptions to_cpp(const plait_run_options* given) {
  plait::RunOptions options;
  if (checked(given) == nullptr) return options;
  if (given->timeout != 0) options.timeout.emplace(given->timeout);
  if (given->interrupted != nullptr) {
    options.interrupted = [given] { return given->interrupted(given->context) != 0; };
  }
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

}  // namespace

struct plait_model {
  explicit plait_model(plait::Model loaded) : model(std::move(loaded)) {
    for (const plait::TensorInfo& info : model.inputs()) inputs.emplace_back(info);
    for (const plait::TensorInfo& info : model.outputs()) outputs.emplace_back(info);
  }

  plait::Model model;
  std::deque<Description> inputs, outputs;
};

struct plait_table {
  std::vector<std::vector<std::string>> rows;
};

namespace {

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
    require<InputError>(output_count == model->outputs.size(),
                        "there is room for {} outputs, but the model has {}", output_count,
                        model->outputs.size());
    not_null(outputs, "outputs");
    const plait::Outputs results = model->model.run(to_cpp(inputs, input_count), to_cpp(options));
    std::vector<std::unique_ptr<plait_value>> values(output_count);
    for (size_t i = 0; i < output_count; ++i) values[i].reset(new plait_value{results[i]});
    for (size_t i = 0; i < output_count; ++i) outputs[i] = values[i].release();
  });
}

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
