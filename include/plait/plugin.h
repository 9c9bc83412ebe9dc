/* The interface between plait and a plug-in: a shared library that adds a device, named functions or custom
 * operators. docs/plugins.md is the guide.
 *
 * A plug-in exports plait_plugin_entry and links with nothing of plait's: all that it may call is in the
 * host's table. It is never unloaded. Within one version, each struct that begins with its size only grows at
 * the end, and a member past that size counts as zero. No exception or longjmp may leave a plug-in's
 * function. */
#ifndef PLAIT_PLUGIN_H
#define PLAIT_PLUGIN_H

#include <plait/function.h>
#include <plait/plait.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PLAIT_PLUGIN_VERSION 1
/* Nodes have the inputs and attributes of this ONNX opset, whichever one their file uses. */
#define PLAIT_PLUGIN_OPSET 27

/* These are lent for one call of `claim` or `compile`, and so is all that is read from them. Within that
 * call, a tensor has one address. A partition holds nodes that the device has claimed. */
typedef struct plait_plugin_node plait_plugin_node;
typedef struct plait_plugin_tensor plait_plugin_tensor;
typedef struct plait_plugin_partition plait_plugin_partition;

/* What a tensor is to its partition. */
enum {
  PLAIT_PLUGIN_INPUT = 1,    /* uploaded before a launch */
  PLAIT_PLUGIN_CONSTANT = 2, /* likewise, and `tensor_data` gives its elements */
  PLAIT_PLUGIN_INNER = 3,    /* only the partition's nodes read it */
  PLAIT_PLUGIN_OUTPUT = 4    /* downloaded after a launch; the partition's nodes may read it too */
};

/* What plait offers. Each function is safe from any thread. */
typedef struct plait_plugin_host {
  size_t size;

  /* Sets the message of the failure that the calling function is about to return, and returns `status`. */
  plait_status (*fail)(plait_status status, const char* format, ...) __attribute__((format(printf, 2, 3)));

  /* Nodes */

  const char* (*node_name)(const plait_plugin_node* node);
  const char* (*node_domain)(const plait_plugin_node* node); /* "" for ONNX's own */
  const char* (*node_op)(const plait_plugin_node* node);
  size_t (*node_input_count)(const plait_plugin_node* node);
  size_t (*node_output_count)(const plait_plugin_node* node);
  /* NULL for one that is omitted, or past the count. */
  const plait_plugin_tensor* (*node_input)(const plait_plugin_node* node, size_t index);
  const plait_plugin_tensor* (*node_output)(const plait_plugin_node* node, size_t index);

  /* Attributes. One that is absent, or of another type, gives the fallback, NULL or a count of 0; ONNX's
   * default then applies. In `compile`, convolutions and poolings that have a window always give
   * kernel_shape, strides, dilations and pads, and never auto_pad. */

  const char* (*attribute_name)(const plait_plugin_node* node, size_t index); /* NULL past the last */
  int64_t (*attribute_int)(const plait_plugin_node* node, const char* name, int64_t fallback);
  float (*attribute_float)(const plait_plugin_node* node, const char* name, float fallback);
  size_t (*attribute_ints)(const plait_plugin_node* node, const char* name, const int64_t** values);
  size_t (*attribute_floats)(const plait_plugin_node* node, const char* name, const float** values);
  /* An item of a list of strings; a single string is item 0. */
  const char* (*attribute_string)(const plait_plugin_node* node, const char* name, size_t index);
  const plait_plugin_tensor* (*attribute_tensor)(const plait_plugin_node* node, const char* name);

  /* Tensors. In `claim` a rank or a size may be -1, for unknown. In `compile` all are known, and only a
   * constant can be empty. */

  int32_t (*tensor_type)(const plait_plugin_tensor* tensor); /* PLAIT_FLOAT32 and so on */
  int32_t (*tensor_rank)(const plait_plugin_tensor* tensor);
  const int64_t* (*tensor_shape)(const plait_plugin_tensor* tensor);
  /* The elements, dense and aligned, if they are the same in every launch; or else NULL. */
  const void* (*tensor_data)(const plait_plugin_tensor* tensor);

  /* Partitions and their memory, for `compile`. plait allocates every buffer, and `launch` gets them in one
   * array. A buffer's contents, padding included, are undefined until they are uploaded or written. */

  /* In an order in which they can run. NULL past the last. */
  const plait_plugin_node* (*partition_node)(const plait_plugin_partition* partition, size_t index);
  int32_t (*tensor_role)(const plait_plugin_tensor* tensor);
  /* Its index in that array. */
  size_t (*tensor_buffer)(const plait_plugin_tensor* tensor);
  /* In elements. Unless set_layout changes them they are row-major, with the device's `row_padding`. */
  const int64_t* (*tensor_strides)(const plait_plugin_tensor* tensor);
  /* States the strides, the bytes before the first element, and the size of the buffer: all that a launch may
   * touch. An inner tensor may have its axes in any order; any other is row-major, perhaps with gaps. */
  plait_status (*set_layout)(plait_plugin_partition* partition, const plait_plugin_tensor* tensor,
                             const int64_t* strides, int64_t start, int64_t bytes);
  /* Does without the buffer of a tensor, such as weights that were packed or a result that was fused away. An
   * output keeps its buffer. */
  plait_status (*drop_buffer)(plait_plugin_partition* partition, const plait_plugin_tensor* tensor);
  /* Asks for scratch memory for a node, and gives its index in the array. */
  plait_status (*add_buffer)(plait_plugin_partition* partition, const plait_plugin_node* node, int64_t bytes,
                             size_t* index);

  /* Those of <plait/function.h> and <plait/plait.h> that have these names after "plait_". */

  const char* (*last_error)(void);
  plait_status (*result_set)(plait_result* result, const plait_any* value);
  const plait_any* (*result_get)(const plait_result* result);
  void (*result_release)(plait_result* result);
  plait_status (*function_create)(plait_callback callback, void* context, void (*release)(void* context),
                                  plait_function** function);
  plait_status (*function_find)(const char* name, plait_function** function);
  plait_status (*function_call)(const plait_function* function, const plait_call* call,
                                plait_result** result);
  void (*function_retain)(plait_function* function);
  void (*function_release)(plait_function* function);
  /* plait_register */
  plait_status (*register_function)(const char* name, const plait_function* function, int override);
  plait_status (*register_op)(const char* domain, const char* op, const plait_function* compute,
                              const plait_function* infer, int override);
  plait_status (*unregister)(const char* name);
  plait_status (*value_create)(int32_t type, const int64_t* shape, size_t rank, plait_value** value);
  int32_t (*value_type)(const plait_value* value);
  size_t (*value_rank)(const plait_value* value);
  const int64_t* (*value_shape)(const plait_value* value);
  size_t (*value_bytes)(const plait_value* value);
  void* (*value_data)(const plait_value* value);
  void (*value_retain)(plait_value* value);
  void (*value_release)(plait_value* value);
} plait_plugin_host;

/* A byte of the device's memory: what `allocate` gave, and an offset. A dropped buffer's `memory` is NULL. */
typedef struct plait_plugin_pointer {
  void* memory;
  size_t offset;
} plait_plugin_pointer;

enum {
  /* Without this, plait calls the device's functions one at a time, though not always on one thread. */
  PLAIT_PLUGIN_THREAD_SAFE = 1,
  /* A forked child may go on with its parent's devices, memory and executables, on new streams. Without this,
   * a child whose parent has used or listed the device gets a DeviceError, and none of these is called. */
  PLAIT_PLUGIN_FORK_SAFE = 2
};

/* A kind of device. A function fails by returning host->fail(PLAIT_DEVICE_ERROR, ...). */
typedef struct plait_plugin_device {
  size_t size;
  const char* name; /* letters, digits and underscores; its devices are `name`, `name:1` and so on */
  int32_t type_id;  /* any value that no other kind has */
  uint32_t flags;

  /* In bytes, and 0 for no need. Every buffer starts at a multiple of `alignment`. A tensor's rows, along its
   * last axis, are padded to a multiple of `row_padding`. Both are powers of two. */
  size_t alignment;
  size_t row_padding;
  size_t tail_padding; /* more that may be touched after the end of every buffer */

  /* A line about a device, or NULL if there is none with that index. */
  const char* (*describe)(size_t index);
  /* Optional. Called on a device's first use, and again only after a failure. It is never stopped. */
  plait_status (*start)(size_t index, void** device);

  /* Offers chain[0]; each further node is the only reader of the one before. `*count` is 1, and may be raised
   * to keep that many together. To decline, return host->fail(PLAIT_UNSUPPORTED_ERROR, reason). */
  plait_status (*claim)(void* device, const plait_plugin_node* const* chain, size_t length, size_t* count);
  /* Called for each new input signature. To refuse, return host->fail(PLAIT_UNSUPPORTED_ERROR, reason): the
   * partition then runs on the CPU for these shapes, or under `strict` fails. */
  plait_status (*compile)(void* device, plait_plugin_partition* partition, void** executable);
  /* Queues a run. The array is lent for the call. An executable may be queued on several streams at once, and
   * is destroyed only when they have finished. */
  plait_status (*launch)(void* stream, void* executable, const plait_plugin_pointer* buffers);
  void (*destroy_executable)(void* device, void* executable);

  /* Memory. Without these two, buffers are in host memory, and a pointer's `memory` is an address. */
  plait_status (*allocate)(void* device, size_t bytes, void** memory);
  void (*release)(void* device, void* memory);

  /* These queue a copy of rows that lie end to end on the host and `pitch` bytes apart on the device. The
   * host's memory stays valid until `finish`. They are optional for host memory without streams. */
  plait_status (*upload)(void* stream, plait_plugin_pointer to, const void* from, size_t rows,
                         size_t row_bytes, size_t pitch);
  plait_status (*download)(void* stream, void* to, plait_plugin_pointer from, size_t rows, size_t row_bytes,
                           size_t pitch);

  /* Streams, each of which does its work in order and serves one run at a time. Without these three, work is
   * done before the call that queues it returns, and each `stream` argument is the device. */
  plait_status (*create_stream)(void* device, void** stream);
  /* Waits for all that is queued, and returns the first failure among it. Even after a failure, nothing may
   * touch memory once this has returned. A stream that has failed is destroyed. */
  plait_status (*finish)(void* stream);
  void (*destroy_stream)(void* stream);

  /* Events, which time a stream's work for traces. They are optional. One may be destroyed before its time
   * has come. */
  plait_status (*record_event)(void* stream, void** event);
  /* Waits for what was queued before the event, and says when that was done, by CLOCK_MONOTONIC. */
  plait_status (*wait_event)(void* event, int64_t* nanoseconds);
  void (*destroy_event)(void* event);
} plait_plugin_device;

/* This and all that it points to must last for ever. The first two members are the same in every version. */
typedef struct plait_plugin {
  size_t size;
  uint32_t version;
  /* How much of the host's table it needs, usually sizeof(plait_plugin_host). A plait that has less refuses
   * it.
   */
  size_t host_size;
  /* Called before all else, and again only if loading failed. It keeps `host`, which lasts for ever, and
   * registers functions and operators. It should start no thread and open no hardware. */
  plait_status (*initialise)(const plait_plugin_host* host);
  const plait_plugin_device* device; /* NULL if it has none */
} plait_plugin;

/* The plug-in defines this. It gets the versions that plait speaks, and returns a table of one of them; or,
 * if it speaks none, a table of its own version for plait to report. */
PLAIT_API const plait_plugin* plait_plugin_entry(uint32_t oldest_version, uint32_t newest_version);

#ifdef __cplusplus
}
#endif

#endif
