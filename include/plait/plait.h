/* plait's C interface: opaque handles and status codes. Every call is safe from any thread.
 *
 * A function that can fail returns a status, and sets its result, the last argument, only on success. Each
 * handle that a function gives must be released once; releasing NULL does nothing. Strings are UTF-8, and
 * those read from a handle live as long as it does. */
#ifndef PLAIT_PLAIT_H
#define PLAIT_PLAIT_H

#include <plait/engine.h>
#include <plait/export.h>
#include <plait/function.h>
#include <plait/status.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

PLAIT_API const char* plait_version(void);

/* Resizes the compute pool. 0 restores the default. */
PLAIT_API plait_status plait_set_threads(unsigned threads);

/* See <plait/plugin.h>. A plug-in is never unloaded, and loading it again does nothing. */
PLAIT_API plait_status plait_load_plugin(const char* path);

/* A table of strings. A cell outside it is NULL. */
typedef struct plait_table plait_table;
PLAIT_API size_t plait_table_rows(const plait_table* table);
PLAIT_API const char* plait_table_cell(const plait_table* table, size_t row, size_t column);
PLAIT_API void plait_table_release(plait_table* table);

/* A row per device: name, type, description. */
PLAIT_API plait_status plait_devices(plait_table** devices);

/* A row per live thread that plait knows: name, and the kernel's id in decimal. */
PLAIT_API plait_status plait_threads(plait_table** threads);

/* Bytes of tensors, packed weights and arenas. */
typedef struct plait_memory_use {
  size_t live;
  size_t peak;
} plait_memory_use;
PLAIT_API plait_status plait_memory(const char* device, plait_memory_use* use);

/* Records what all threads do, in Chrome's trace format. Closing completes the file and releases the handle.
 */
typedef struct plait_trace plait_trace;
PLAIT_API plait_status plait_trace_open(const char* path, plait_trace** trace);
PLAIT_API plait_status plait_trace_close(plait_trace* trace);

/* Values ------------------------------------------------------------------------------------------------ */

/* ONNX's numbers for the element types. */
enum {
  PLAIT_FLOAT32 = 1,
  PLAIT_UINT8 = 2,
  PLAIT_INT8 = 3,
  PLAIT_UINT16 = 4,
  PLAIT_INT16 = 5,
  PLAIT_INT32 = 6,
  PLAIT_INT64 = 7,
  PLAIT_STRING = 8, /* see plait_value_strings */
  PLAIT_BOOL = 9,
  PLAIT_FLOAT16 = 10,
  PLAIT_FLOAT64 = 11,
  PLAIT_UINT32 = 12,
  PLAIT_UINT64 = 13,
  PLAIT_BFLOAT16 = 16,
  /* An element of these lies in the low bits of a byte of its own. */
  PLAIT_FLOAT8_E4M3FN = 17,
  PLAIT_FLOAT8_E4M3FNUZ = 18,
  PLAIT_FLOAT8_E5M2 = 19,
  PLAIT_FLOAT8_E5M2FNUZ = 20,
  PLAIT_UINT4 = 21,
  PLAIT_INT4 = 22,
  PLAIT_FLOAT4_E2M1FN = 23,
  PLAIT_FLOAT8_E8M0FNU = 24,
  PLAIT_UINT2 = 25,
  PLAIT_INT2 = 26,
  PLAIT_FLOAT6_E2M3FN = 27,
  PLAIT_FLOAT6_E3M2FN = 28
};

/* A reference-counted value: a dense, row-major tensor, a sequence of those, a map, or
 * nothing. */
typedef struct plait_value plait_value;
struct DLManagedTensor;

/* Its elements are not initialised. */
PLAIT_API plait_status plait_value_create(int32_t type, const int64_t* shape, size_t rank,
                                          plait_value** value);
/* No copy: `data` must outlive the value. plait never writes to an input. */
PLAIT_API plait_status plait_value_borrow(int32_t type, const int64_t* shape, size_t rank, const void* data,
                                          plait_value** value);
/* Takes ownership of `tensor` on success. One on the CPU that is not dense and row-major is copied, and on
 * CUDA it is refused. */
PLAIT_API plait_status plait_value_from_dlpack(struct DLManagedTensor* tensor, plait_value** value);
/* No copy. The result keeps the elements alive until its deleter is called. */
PLAIT_API plait_status plait_value_to_dlpack(const plait_value* value, struct DLManagedTensor** tensor);
/* A new tensor on a GPU or on "cpu". The copy starts after what is queued on the cudaStream_t `stream`. */
PLAIT_API plait_status plait_value_copy_to(const plait_value* value, const char* device, void* stream,
                                           plait_value** copy);
/* Where the elements lie, and so what plait_value_data points into: such as "cpu" or "cuda:1". */
PLAIT_API const char* plait_value_device(const plait_value* value);
/* A sequence that shares the items' elements. It has their type, and no shape or elements of its own. */
PLAIT_API plait_status plait_value_sequence(int32_t type, const plait_value* const* items, size_t count,
                                            plait_value** value);
/* Copies UTF-8 strings, one for each element. `lengths` may be NULL if each ends in a NUL. */
PLAIT_API plait_status plait_value_strings(const int64_t* shape, size_t rank, const char* const* strings,
                                           const size_t* lengths, plait_value** value);
/* One element of a tensor of strings. The text ends in a NUL, and lives as long as the value. `length` may be
 * NULL. */
PLAIT_API plait_status plait_value_string(const plait_value* value, size_t index, const char** text,
                                          size_t* length);
/* A map is the tensor of its values, with a list of int64 or strings as the keys of the last axis. Values of
 * rank 2 stand for a sequence of maps that have the same keys, as ZipMap gives. It shares the elements of
 * both. */
PLAIT_API plait_status plait_value_map(const plait_value* keys, const plait_value* values,
                                       plait_value** value);
PLAIT_API plait_status plait_value_keys(const plait_value* map, plait_value** keys);
/* An optional that holds nothing; its type is 0. One that holds something is that value itself. */
PLAIT_API plait_status plait_value_none(plait_value** value);

/* The number of a sequence's items; -1 for any other value. */
PLAIT_API int64_t plait_value_length(const plait_value* value);
PLAIT_API plait_status plait_value_item(const plait_value* sequence, size_t index, plait_value** item);
PLAIT_API int32_t plait_value_type(const plait_value* value);
PLAIT_API size_t plait_value_rank(const plait_value* value);
PLAIT_API const int64_t* plait_value_shape(const plait_value* value);
PLAIT_API size_t plait_value_bytes(const plait_value* value);
PLAIT_API void* plait_value_data(const plait_value* value);
PLAIT_API void plait_value_retain(plait_value* value);
PLAIT_API void plait_value_release(plait_value* value);

/* Models ------------------------------------------------------------------------------------------------ */

/* Options begin with their size, so that they can grow. Set it to sizeof the struct; zero is the default for
 * everything else, and NULL for the whole. */
typedef struct plait_load_options {
  size_t size;
  const char* const* devices; /* in order of preference */
  size_t device_count;
  const char* const* outputs; /* any tensors in the graph, in place of the model's own outputs */
  size_t output_count;
  const char* data_dir;  /* where external data lies */
  size_t memory_limit;   /* the bytes that one run may allocate */
  unsigned threads;      /* the most that one run may use */
  int strict;            /* an error instead of a fall-back to the CPU */
  int no_optimize;       /* no rewrites, and reference kernels only */
  const char* precision; /* "highest", "high" or "medium"; by default PLAIT_PRECISION, or else "highest" */
  int last_token_only;   /* the output "logits" holds only each sample's last token */
} plait_load_options;

typedef struct plait_input {
  const char* name;
  const plait_value* value;
} plait_input;

typedef struct plait_state plait_state;

typedef struct plait_run_options {
  size_t size;
  double timeout; /* in seconds */
  /* Polled on the calling thread; a result other than 0 cancels the run. */
  int (*interrupted)(void* context);
  void* context;
  /* These three are not for plait_model_run_async. */
  const plait_input* out; /* values into which the outputs of these names are written */
  size_t out_count;
  plait_state*
      state; /* feeds the inputs that it carries, and takes their outputs, which are returned as NULL */
  /* These two are for tensors on a GPU: see plait::RunOptions. */
  const char* output_device;
  void* stream;
} plait_run_options;

/* An input or output of a model, which owns it. */
typedef struct plait_tensor_info {
  const char* name;
  int32_t type;
  int32_t rank;                  /* -1 if it is unknown */
  const int64_t* shape;          /* -1 for a size that is not fixed */
  const char* const* size_names; /* NULL for a size that has no name */
  int sequence;                  /* if so, the above describe its items */
  int optional;
  int32_t key_type; /* 0 unless it is a map, or a sequence of maps */
} plait_tensor_info;

typedef struct plait_model plait_model;

/* Once these return, the files or bytes may change or vanish. */
PLAIT_API plait_status plait_load(const char* path, const plait_load_options* options, plait_model** model);
PLAIT_API plait_status plait_load_bytes(const void* bytes, size_t size, const plait_load_options* options,
                                        plait_model** model);
PLAIT_API void plait_model_release(plait_model* model);

PLAIT_API size_t plait_model_input_count(const plait_model* model);
PLAIT_API size_t plait_model_output_count(const plait_model* model);
/* NULL if there is no such input or output. */
PLAIT_API const plait_tensor_info* plait_model_input(const plait_model* model, size_t index);
PLAIT_API const plait_tensor_info* plait_model_output(const plait_model* model, size_t index);
/* A row per entry: key, value. */
PLAIT_API plait_status plait_model_metadata(const plait_model* model, plait_table** metadata);
/* A row per node: node, operator, device, and the reason if it fell back. */
PLAIT_API plait_status plait_model_placement(const plait_model* model, plait_table** placement);

/* Fills `outputs` with new values. `output_count` must be the model's. */
PLAIT_API plait_status plait_model_run(const plait_model* model, const plait_input* inputs,
                                       size_t input_count, const plait_run_options* options,
                                       plait_value** outputs, size_t output_count);

/* An empty state for a cache of at most `capacity` tokens; see plait::State. Each of `outputs` feeds the
 * input at the same position in the next run. With a count of 0, each output "present..." feeds its input
 * "past...". */
PLAIT_API plait_status plait_model_state(const plait_model* model, int64_t capacity,
                                         const char* const* outputs, const char* const* inputs, size_t count,
                                         plait_state** state);
PLAIT_API int64_t plait_state_length(const plait_state* state);
PLAIT_API plait_status plait_state_rewind(plait_state* state, int64_t length);
PLAIT_API plait_status plait_state_clone(const plait_state* state, plait_state** clone);
PLAIT_API void plait_state_release(plait_state* state);

/* Generating tokens; see plait::Generator. Set `size`; any other field may be left 0, for its default. */
typedef struct plait_sampling {
  size_t size;
  int64_t max_tokens; /* by default, until the context is full */
  double repetition_penalty;
  double temperature; /* by default, the likeliest token is taken */
  int64_t top_k;
  double top_p;
  double min_p;
  const uint64_t* seed;
  const int64_t* stop_ids;
  size_t stop_count;
} plait_sampling;

enum { PLAIT_FINISH_STOP = -1, PLAIT_FINISH_LENGTH = -2 };

typedef struct plait_generator plait_generator;
typedef struct plait_generation plait_generation;

PLAIT_API plait_status plait_generator_create(const plait_model* model, int64_t context,
                                              plait_generator** generator);
PLAIT_API void plait_generator_release(plait_generator* generator);
PLAIT_API plait_status plait_generator_start(const plait_generator* generator, const int64_t* prompt,
                                             size_t count, const plait_sampling* sampling,
                                             plait_generation** generation);
/* Gives the next token, or at the end one of the negative PLAIT_FINISH values. */
PLAIT_API plait_status plait_generation_next(plait_generation* generation, const plait_run_options* options,
                                             int64_t* token);
/* Ends it, if it has not ended. */
PLAIT_API void plait_generation_release(plait_generation* generation);

typedef struct plait_future plait_future;

/* Copies the inputs, and runs on a thread of the engine's, which also polls `interrupted`. `on_done`, unless
 * it is NULL, is called there when the run ends, and must be brief; the future that it gets is only lent. */
PLAIT_API plait_status plait_model_run_async(const plait_model* model, const plait_input* inputs,
                                             size_t input_count, const plait_run_options* options,
                                             void (*on_done)(void* context, const plait_future* future),
                                             void* context, plait_future** future);
/* Waits, and then does as plait_model_run would have. */
PLAIT_API plait_status plait_future_get(const plait_future* future, plait_value** outputs,
                                        size_t output_count);
PLAIT_API int plait_future_done(const plait_future* future);
PLAIT_API void plait_future_cancel(const plait_future* future);
/* The run carries on. */
PLAIT_API void plait_future_release(plait_future* future);

/* Reports ----------------------------------------------------------------------------------------------- */

enum { PLAIT_REPORT_INSPECT = 0, PLAIT_REPORT_CHECK = 1, PLAIT_REPORT_PROFILE = 2 };

/* Loads the model and, for a check or a profile, runs it on `inputs`. The result is JSON, whose schema is not
 * stable; release it with free(). */
PLAIT_API plait_status plait_report(int kind, const char* path, const plait_load_options* options,
                                    const plait_input* inputs, size_t input_count, char** json);

#ifdef __cplusplus
}
#endif

#endif
