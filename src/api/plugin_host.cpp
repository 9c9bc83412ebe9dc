// The table through which a plug-in calls plait. Its order is kept for good: add only at the end.
#include <cstdarg>
#include <cstdio>

#include "api/c_status.hpp"
#include "api/plugins.hpp"
#include "backends/plugin/accessors.hpp"
#include "backends/plugin/gate.hpp"

namespace plait::detail {
namespace {

// The same call serves a device's functions, whose failures the gate reads, and a named function's callback.
[[gnu::format(printf, 2, 3)]] plait_status fail_with(plait_status status, const char* format, ...) {
  char message[1024];
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  plait_fail(status, message);
  return plugin::note_failure(status, message);
}

/// So that `compile` can just return the status.
plait_status noted(FunctionRef<void()> body) {
  const plait_status status = guarded(body);
  return status == PLAIT_OK ? status : plugin::note_failure(status, plait_last_error());
}

plait_status set_layout(plait_plugin_partition* partition, const plait_plugin_tensor* tensor,
                        const int64_t* strides, int64_t start, int64_t bytes) {
  return noted([&] {
    plugin::set_layout(*not_null(partition, "partition"), *not_null(tensor, "tensor"),
                       plugin::tensor_rank(tensor) > 0 ? not_null(strides, "strides") : strides, start,
                       bytes);
  });
}

plait_status drop_buffer(plait_plugin_partition* partition, const plait_plugin_tensor* tensor) {
  return noted([&] { plugin::drop_buffer(*not_null(partition, "partition"), *not_null(tensor, "tensor")); });
}

plait_status add_buffer(plait_plugin_partition* partition, const plait_plugin_node* node, int64_t bytes,
                        size_t* index) {
  return noted([&] {
    not_null(index, "index");
    *index = plugin::add_buffer(*not_null(partition, "partition"), *not_null(node, "node"), bytes);
  });
}

}  // namespace

constinit const plait_plugin_host plugin_host{
    .size = sizeof(plait_plugin_host),
    .fail = fail_with,
    .node_name = plugin::node_name,
    .node_domain = plugin::node_domain,
    .node_op = plugin::node_op,
    .node_input_count = plugin::node_input_count,
    .node_output_count = plugin::node_output_count,
    .node_input = plugin::node_input,
    .node_output = plugin::node_output,
    .attribute_name = plugin::attribute_name,
    .attribute_int = plugin::attribute_int,
    .attribute_float = plugin::attribute_float,
    .attribute_ints = plugin::attribute_ints,
    .attribute_floats = plugin::attribute_floats,
    .attribute_string = plugin::attribute_string,
    .attribute_tensor = plugin::attribute_tensor,
    .tensor_type = plugin::tensor_type,
    .tensor_rank = plugin::tensor_rank,
    .tensor_shape = plugin::tensor_shape,
    .tensor_data = plugin::tensor_data,
    .partition_node = plugin::partition_node,
    .tensor_role = plugin::tensor_role,
    .tensor_buffer = plugin::tensor_buffer,
    .tensor_strides = plugin::tensor_strides,
    .set_layout = set_layout,
    .drop_buffer = drop_buffer,
    .add_buffer = add_buffer,
    .last_error = plait_last_error,
    .result_set = plait_result_set,
    .result_get = plait_result_get,
    .result_release = plait_result_release,
    .function_create = plait_function_create,
    .function_find = plait_function_find,
    .function_call = plait_function_call,
    .function_retain = plait_function_retain,
    .function_release = plait_function_release,
    .register_function = plait_register,
    .register_op = plait_register_op,
    .unregister = plait_unregister,
    .value_create = plait_value_create,
    .value_type = plait_value_type,
    .value_rank = plait_value_rank,
    .value_shape = plait_value_shape,
    .value_bytes = plait_value_bytes,
    .value_data = plait_value_data,
    .value_retain = plait_value_retain,
    .value_release = plait_value_release,
};

}  // namespace plait::detail
