// The host table's functions on nodes, tensors and partitions. <plait/plugin.h> says what each does.
#pragma once

#include <plait/plugin.h>

namespace plait::plugin {

const char* node_name(const plait_plugin_node* node);
const char* node_domain(const plait_plugin_node* node);
const char* node_op(const plait_plugin_node* node);
size_t node_input_count(const plait_plugin_node* node);
size_t node_output_count(const plait_plugin_node* node);
const plait_plugin_tensor* node_input(const plait_plugin_node* node, size_t index);
const plait_plugin_tensor* node_output(const plait_plugin_node* node, size_t index);

const char* attribute_name(const plait_plugin_node* node, size_t index);
int64_t attribute_int(const plait_plugin_node* node, const char* name, int64_t fallback);
float attribute_float(const plait_plugin_node* node, const char* name, float fallback);
size_t attribute_ints(const plait_plugin_node* node, const char* name, const int64_t** values);
size_t attribute_floats(const plait_plugin_node* node, const char* name, const float** values);
const char* attribute_string(const plait_plugin_node* node, const char* name, size_t index);
const plait_plugin_tensor* attribute_tensor(const plait_plugin_node* node, const char* name);

int32_t tensor_type(const plait_plugin_tensor* tensor);
int32_t tensor_rank(const plait_plugin_tensor* tensor);
const int64_t* tensor_shape(const plait_plugin_tensor* tensor);
const void* tensor_data(const plait_plugin_tensor* tensor);

const plait_plugin_node* partition_node(const plait_plugin_partition* partition, size_t index);
int32_t tensor_role(const plait_plugin_tensor* tensor);
size_t tensor_buffer(const plait_plugin_tensor* tensor);
const int64_t* tensor_strides(const plait_plugin_tensor* tensor);

/// These three throw, where the table's return a status.
void set_layout(plait_plugin_partition& partition, const plait_plugin_tensor& tensor, const int64_t* strides,
                int64_t start, int64_t bytes);
void drop_buffer(plait_plugin_partition& partition, const plait_plugin_tensor& tensor);
size_t add_buffer(plait_plugin_partition& partition, const plait_plugin_node& node, int64_t bytes);

}  // namespace plait::plugin
