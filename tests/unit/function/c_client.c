/* A client of named functions in plain C. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "clients.h"

#define TRY(call)                            \
  do {                                       \
    const plait_status outcome = (call);     \
    if (outcome != PLAIT_OK) return outcome; \
  } while (0)

enum { most_text = 500, most_axes = 12 };

static plait_any integer(int64_t value) { return (plait_any){.kind = PLAIT_ANY_INTEGER, .integer = value}; }

static plait_any string(const char* text) {
  return (plait_any){.kind = PLAIT_ANY_STRING, .size = strlen(text), .text = text};
}

static plait_any list(const plait_any* items, size_t size) {
  return (plait_any){.kind = PLAIT_ANY_LIST, .size = size, .items = items};
}

static plait_status echo(void* context, const plait_call* call, plait_result* result) {
  (void)context;
  return plait_result_set(result, &call->positional[0]);
}

static void append(char* text, const char* format, ...) {
  va_list values;
  va_start(values, format);
  vsnprintf(text + strlen(text), most_text - strlen(text), format, values);
  va_end(values);
}

static void write_value(char* text, const plait_any* value) {
  if (value->kind == PLAIT_ANY_NONE) append(text, "none");
  if (value->kind == PLAIT_ANY_BOOL) append(text, "bool %d", (int)value->integer);
  if (value->kind == PLAIT_ANY_INTEGER) append(text, "integer %lld", (long long)value->integer);
  if (value->kind == PLAIT_ANY_REAL) append(text, "real %f", value->real);
  if (value->kind == PLAIT_ANY_STRING) append(text, "string %s", value->text);
  if (value->kind == PLAIT_ANY_BYTES) append(text, "bytes %zu", value->size);
  if (value->kind == PLAIT_ANY_TENSOR) append(text, "tensor %d", (int)plait_value_type(value->tensor));
  if (value->kind == PLAIT_ANY_FUNCTION) append(text, "function");
  if (value->kind != PLAIT_ANY_LIST) return;
  append(text, "[");
  for (size_t i = 0; i < value->size; ++i) {
    if (i != 0) append(text, ", ");
    write_value(text, &value->items[i]);
  }
  append(text, "]");
}

static plait_status describe(void* context, const plait_call* call, plait_result* result) {
  (void)context;
  char text[most_text] = "";
  write_value(text, &call->positional[0]);
  const plait_any value = string(text);
  return plait_result_set(result, &value);
}

static plait_status apply(void* context, const plait_call* call, plait_result* result) {
  (void)context;
  plait_function* function = NULL;
  if (call->positional[0].kind == PLAIT_ANY_STRING) {
    TRY(plait_function_find(call->positional[0].text, &function));
  } else {
    function = call->positional[0].function;
    plait_function_retain(function);
  }
  const plait_call rest = {call->positional + 1, call->positional_count - 1, call->keywords,
                           call->keyword_count};
  plait_result* inner = NULL;
  plait_status status = plait_function_call(function, &rest, &inner);
  if (status == PLAIT_OK) status = plait_result_set(result, plait_result_get(inner));
  plait_result_release(inner);
  plait_function_release(function);
  return status;
}

static plait_status attempt(void* context, const plait_call* call, plait_result* result) {
  const plait_status status = apply(context, call, result);
  const plait_any items[] = {integer(status), string(status == PLAIT_OK ? "" : plait_last_error())};
  const plait_any both = list(items, 2);
  return plait_result_set(result, &both);
}

static plait_status fail(void* context, const plait_call* call, plait_result* result) {
  (void)context, (void)result;
  const plait_status status = (plait_status)call->positional[0].integer;
  return call->positional_count > 1 ? plait_fail(status, call->positional[1].text) : status;
}

static int64_t times_of(const plait_call* call) {
  for (size_t i = 0; i < call->keyword_count; ++i) {
    if (strcmp(call->keywords[i].name, "times") == 0) return call->keywords[i].value.integer;
  }
  return 2;
}

static plait_status repeat(void* context, const plait_call* call, plait_result* result) {
  (void)context;
  const plait_value* x = call->positional[0].tensor;
  const size_t rank = plait_value_rank(x), bytes = plait_value_bytes(x);
  int64_t shape[most_axes];
  memcpy(shape, plait_value_shape(x), rank * sizeof *shape);
  shape[0] *= times_of(call);
  plait_any y = {.kind = PLAIT_ANY_TENSOR};
  TRY(plait_value_create(plait_value_type(x), shape, rank, &y.tensor));
  for (int64_t i = 0; i < times_of(call); ++i)
    memcpy((char*)plait_value_data(y.tensor) + i * bytes, plait_value_data(x), bytes);
  const plait_status status = plait_result_set(result, &y);
  plait_value_release(y.tensor);
  return status;
}

static plait_status infer_repeat(void* context, const plait_call* call, plait_result* result) {
  (void)context;
  const plait_any* x = call->positional[0].items;
  if (x[1].size == 0) return plait_fail(PLAIT_INPUT_ERROR, "the input has no first axis");
  plait_any sizes[most_axes];
  memcpy(sizes, x[1].items, x[1].size * sizeof *sizes);
  if (sizes[0].kind == PLAIT_ANY_INTEGER) sizes[0].integer *= times_of(call);
  const plait_any parts[] = {x[0], list(sizes, x[1].size)};
  const plait_any y = list(parts, 2);
  return plait_result_set(result, &y);
}

static plait_status add(const char* name, plait_callback callback) {
  plait_function* function = NULL;
  TRY(plait_function_create(callback, NULL, NULL, &function));
  const plait_status status = plait_register(name, function, 1);
  plait_function_release(function);
  return status;
}

plait_status register_c_client(void) {
  TRY(add("c.echo", echo));
  TRY(add("c.describe", describe));
  TRY(add("c.apply", apply));
  TRY(add("c.attempt", attempt));
  TRY(add("c.fail", fail));
  plait_function *compute = NULL, *infer = NULL;
  plait_status status = plait_function_create(repeat, NULL, NULL, &compute);
  if (status == PLAIT_OK) status = plait_function_create(infer_repeat, NULL, NULL, &infer);
  if (status == PLAIT_OK) status = plait_register_op("c", "Repeat", compute, infer, 1);
  plait_function_release(infer);
  plait_function_release(compute);
  return status;
}
