// From an image file to the tensor that a model's input takes.
#pragma once

#include <plait/model.hpp>

#include "images/image.hpp"

namespace plait::cli {

struct Preprocessing {
  std::vector<int64_t> resize;         ///< none, the shorter side, or height and width
  std::vector<int64_t> crop;           ///< none, a square's side, or height and width
  std::vector<float> mean, deviation;  ///< none, one for all channels, or one for each in the tensor's order
  bool bgr = false;
  float range = 1;  ///< of the pixels, to which `mean` and `deviation` then apply
  Filter filter = Filter::bilinear;
  bool rounds_crop_down = false;
  Colour background;
  /// If not empty, why the model's own steps are not known. An image is then refused.
  std::string obstacle;

  /// Sets the range to 255 if `mean` or `deviation` can only be meant for that. Throws UsageError if they
  /// disagree.
  void infer_range();
  /// Takes from `defaults` each step that is not set.
  void fill_from(const Preprocessing& defaults);
  bool says_anything() const {
    return !resize.empty() || !crop.empty() || !mean.empty() || !deviation.empty();
  }
};

/// The steps of torchvision's ImageNet classifiers.
Preprocessing imagenet_steps();

/// `model_type` is that of config.json, for a file that names no processor. Throws if a step is not known.
Preprocessing parse_processor_config(std::string_view text, std::string_view model_type);

/// "white", "black", "#rrggbb" or "R,G,B". Throws UsageError.
Colour parse_colour(const std::string& text);

/// Turns images into one input's tensors, and says how.
class ImageReader {
 public:
  /// Throws InputError if the input cannot be an image.
  ImageReader(const TensorInfo& input, Preprocessing steps);

  /// Such as "RGB, scaled to 0..1, centre crop 224x224, as NCHW".
  std::string describe() const;
  /// Says on standard error if the file of this name has transparent parts.
  Tensor read(std::string_view file_bytes, const std::string& name) const;

 private:
  Preprocessing steps_;
  DataType type_;
  int64_t channels_ = 3;
  bool channels_last_ = false;
};

}  // namespace plait::cli
