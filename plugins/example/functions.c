/* A named function and a custom operator. Both run on the host, and need no device. */
#include <string.h>

#include "example.h"

/* example.launches(): how many partitions the device has been given to run. */
static plait_status count_launches(void* context, const plait_call* call, plait_result* result) {
  (void)context;
  if (call->positional_count + call->keyword_count > 0)
    return host->fail(PLAIT_INPUT_ERROR, "example.launches takes no arguments");
  return host->result_set(result, &(plait_any){.kind = PLAIT_ANY_INTEGER, .integer = launch_count});
}

/* The operator Scale of the domain org.example: its input times the attribute `factor`, by default 1. */
static plait_status scale(void* context, const plait_call* call, plait_result* result) {
  (void)context;
  const plait_any* input = call->positional;
  if (call->positional_count != 1 || input->kind != PLAIT_ANY_TENSOR ||
      host->value_type(input->tensor) != PLAIT_FLOAT32) {
    return host->fail(PLAIT_INPUT_ERROR, "Scale takes one float32 tensor");
  }
  float factor = 1;
  for (size_t i = 0; i < call->keyword_count; ++i) {
    const plait_keyword* keyword = &call->keywords[i];
    if (strcmp(keyword->name, "factor") != 0 || keyword->value.kind != PLAIT_ANY_REAL)
      return host->fail(PLAIT_INPUT_ERROR, "Scale's only attribute is the float 'factor'; found '%s'",
                        keyword->name);
    factor = (float)keyword->value.real;
  }

  const plait_value* x = input->tensor;
  plait_value* y = NULL;
  plait_status status = host->value_create(PLAIT_FLOAT32, host->value_shape(x), host->value_rank(x), &y);
  if (status != PLAIT_OK) return status;
  const float* from = host->value_data(x);
  float* to = host->value_data(y);
  for (size_t i = 0; i < host->value_bytes(x) / sizeof(float); ++i) to[i] = from[i] * factor;
  status = host->result_set(result, &(plait_any){.kind = PLAIT_ANY_TENSOR, .tensor = y});
  host->value_release(y);
  return status;
}

plait_status register_functions(void) {
  plait_function *launches = NULL, *scaling = NULL;
  plait_status status = host->function_create(count_launches, NULL, NULL, &launches);
  if (status == PLAIT_OK) status = host->function_create(scale, NULL, NULL, &scaling);
  if (status == PLAIT_OK) status = host->register_function("example.launches", launches, 0);
  /* With no shape rule, the output is like the first input. */
  if (status == PLAIT_OK) status = host->register_op("org.example", "Scale", scaling, NULL, 0);
  host->function_release(launches);
  host->function_release(scaling);
  return status;
}
