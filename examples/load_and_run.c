/* Loads the demo's model and classifies a picture of a digit, from C.
 * After `cmake --install`: cc load_and_run.c $(pkg-config --cflags --libs plait) */
#include <plait/plait.h>
#include <stdio.h>

static const char picture[] =
    ".######."
    "......#."
    ".....#.."
    "..#####."
    "....#..."
    "...#...."
    "...#...."
    "..#.....";

static void print_best(const plait_value* output) {
  const float* probabilities = plait_value_data(output);
  int best = 0;
  for (int digit = 1; digit < 10; ++digit) {
    if (probabilities[digit] > probabilities[best]) best = digit;
  }
  printf("digit %d, probability %.3f\n", best, probabilities[best]);
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fputs("usage: load_and_run digits.onnx\n", stderr);
    return 2;
  }
  const int64_t shape[] = {1, 1, 8, 8};
  float pixels[64];
  for (int i = 0; i < 64; ++i) pixels[i] = picture[i] == '#' ? 1.0F : 0.0F;

  plait_model* model = NULL;
  plait_value *image = NULL, *output = NULL;
  const int failed = plait_load(argv[1], NULL, &model) ||
                     plait_value_borrow(PLAIT_FLOAT32, shape, 4, pixels, &image) ||
                     plait_model_run(model, &(plait_input){"image", image}, 1, NULL, &output, 1);
  if (failed) {
    fprintf(stderr, "%s\n", plait_last_error());
  } else {
    print_best(output);
  }
  plait_value_release(output);
  plait_value_release(image);
  plait_model_release(model);
  return failed;
}
