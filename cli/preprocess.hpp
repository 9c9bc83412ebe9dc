// From an image file to the tensor that a model's input takes.
#pragma once

#include <plait/model.hpp>

namespace plait::cli {

struct Preprocessing {
  std::vector<int64_t> resize;         ///< none, the shorter side, or height and width
  std::vector<int64_t> crop;           ///< none, a square's side, or height and width
  std::vector<float> mean, deviation;  ///< none, one for all channels, or one for each in the tensor's order
  bool bgr = false;

  /// Fills in what is not set with the steps of torchvision's ImageNet classifiers.
  void default_to_imagenet();
};

/// Turns images into one input's tensors, and says how.
class ImageReader {
 public:
  /// Throws InputError if the input cannot be an image.
  ImageReader(const TensorInfo& input, Preprocessing steps);

  /// Such as "RGB, scaled to 0..1, centre crop 224x224, as NCHW".
  std::string describe() const;
  Tensor read(std::string_view file_bytes) const;

 private:
  Preprocessing steps_;
  DataType type_;
  int64_t channels_ = 3;
  bool channels_last_ = false;
};

}  // namespace plait::cli
