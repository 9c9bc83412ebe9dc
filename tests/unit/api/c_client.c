/* A client in plain C: loads a model from bytes and runs it on one row of four values, in place. */
#include <plait/plait.h>

plait_status run_from_c(const void* bytes, size_t size, const char* output, float* row) {
  const plait_load_options options = {.size = sizeof options, .outputs = &output, .output_count = 1};
  const int64_t shape[] = {1, 4};
  plait_model* model = NULL;
  plait_value *x = NULL, *y = NULL;

  plait_status status = plait_load_bytes(bytes, size, &options, &model);
  if (status == PLAIT_OK) status = plait_value_borrow(PLAIT_FLOAT32, shape, 2, row, &x);
  if (status == PLAIT_OK) status = plait_model_run(model, &(plait_input){"x", x}, 1, NULL, &y, 1);
  for (int i = 0; status == PLAIT_OK && i < 4; ++i) row[i] = ((const float*)plait_value_data(y))[i];

  plait_value_release(y);
  plait_value_release(x);
  plait_model_release(model);
  return status;
}
