// Loads the demo's model and classifies a picture of a digit.
// After `make build`: build/examples/load_and_run examples/digits/digits.onnx
#include <algorithm>
#include <exception>
#include <iostream>
#include <plait/plait.hpp>
#include <string_view>

constexpr std::string_view picture =
    "..####.."
    "..#..#.."
    ".....#.."
    "...###.."
    ".....##."
    "......#."
    "..#..##."
    "..####..";

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "usage: load_and_run digits.onnx\n";
    return 2;
  }
  const plait::Model model = plait::load(argv[1]);

  const plait::Tensor image(plait::DataType::float32, {1, 1, 8, 8});
  std::transform(picture.begin(), picture.end(), image.values<float>().begin(),
                 [](char pixel) { return pixel == '#' ? 1.0F : 0.0F; });

  const plait::Outputs outputs = model.run({{"image", image}});
  const auto probabilities = outputs["probabilities"].values<const float>();
  const auto best = std::max_element(probabilities.begin(), probabilities.end());
  std::cout << "digit " << best - probabilities.begin() << ", probability " << *best << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
