#include "preprocess.hpp"

#include <algorithm>
#include <cmath>

#include "elements.hpp"
#include "image.hpp"
#include "text.hpp"

namespace plait::cli {
namespace {

// 0 if the size is not fixed.
int64_t fixed_size(const TensorInfo& input, size_t axis) {
  const auto* size = input.shape ? std::get_if<int64_t>(&(*input.shape)[axis]) : nullptr;
  return size != nullptr ? *size : 0;
}

bool is_channel_count(int64_t size) { return size == 1 || size == 3; }

float for_channel(const std::vector<float>& values, int64_t channel, float absent) {
  return values.empty() ? absent : values[values.size() == 1 ? 0 : channel];
}

std::string format_values(const std::vector<float>& values) {
  std::vector<std::string> items(values.size());
  std::transform(values.begin(), values.end(), items.begin(), [](float x) { return fmt::format("{}", x); });
  return join(items, ",");
}

Image resize_as_asked(const Image& image, const std::vector<int64_t>& sizes) {
  if (sizes.size() == 2) return resize(image, sizes[0], sizes[1]);
  const int64_t shorter = std::min(image.height, image.width);
  return resize(image, sizes[0] * image.height / shorter, sizes[0] * image.width / shorter);
}

}  // namespace

void Preprocessing::default_to_imagenet() {
  if (resize.empty()) resize = {256};
  if (crop.empty()) crop = {224};
  if (mean.empty()) mean = bgr ? std::vector{0.406F, 0.456F, 0.485F} : std::vector{0.485F, 0.456F, 0.406F};
  if (deviation.empty())
    deviation = bgr ? std::vector{0.225F, 0.224F, 0.229F} : std::vector{0.229F, 0.224F, 0.225F};
}

ImageReader::ImageReader(const TensorInfo& input, Preprocessing steps)
    : steps_(std::move(steps)), type_(input.dtype) {
  const auto require_image = [&](bool holds) {
    expect(holds, "input '{}' is {}, but an image needs 4 axes, 1 or 3 channels, and floating point or uint8",
           input.name, to_string(input));
  };
  require_image((!input.shape || input.shape->size() == 4) &&
                (is_floating(type_) || type_ == DataType::uint8));
  channels_last_ = !is_channel_count(fixed_size(input, 1)) && is_channel_count(fixed_size(input, 3));
  if (const int64_t count = fixed_size(input, channels_last_ ? 3 : 1)) channels_ = count;
  require_image(is_channel_count(channels_));

  for (const auto* values : {&steps_.mean, &steps_.deviation}) {
    expect<UsageError>(values->empty() || type_ != DataType::uint8,
                       "input '{}' takes uint8 pixels, to which --mean and --std do not apply", input.name);
    expect<UsageError>(values->size() <= 1 || std::ssize(*values) == channels_,
                       "--mean or --std has {} values, but input '{}' has {} channel(s)", values->size(),
                       input.name, channels_);
  }
  const int64_t height = fixed_size(input, channels_last_ ? 1 : 2),
                width = fixed_size(input, channels_last_ ? 2 : 3);
  if (steps_.resize.empty() && steps_.crop.empty() && height != 0 && width != 0)
    steps_.resize = {height, width};
  if (steps_.crop.size() == 1) steps_.crop.push_back(steps_.crop[0]);
}

std::string ImageReader::describe() const {
  std::vector<std::string> steps{channels_ == 1 ? "grey" : steps_.bgr ? "BGR" : "RGB"};
  if (!steps_.resize.empty()) {
    steps.push_back((steps_.resize.size() == 1 ? "shorter side to " : "resized to ") +
                    format_shape(steps_.resize));
  }
  if (!steps_.crop.empty()) steps.push_back("centre crop " + format_shape(steps_.crop));
  steps.emplace_back(type_ == DataType::uint8 ? "0..255" : "scaled to 0..1");
  if (!steps_.mean.empty()) steps.push_back("mean " + format_values(steps_.mean));
  if (!steps_.deviation.empty()) steps.push_back("std " + format_values(steps_.deviation));
  steps.emplace_back(channels_last_ ? "as NHWC" : "as NCHW");
  return join(steps, ", ");
}

Tensor ImageReader::read(std::string_view file_bytes) const {
  Image image = decode_image(file_bytes, channels_);
  if (!steps_.resize.empty()) image = resize_as_asked(image, steps_.resize);
  if (!steps_.crop.empty()) image = crop_centre(image, steps_.crop[0], steps_.crop[1]);

  Tensor tensor = channels_last_ ? Tensor(type_, {1, image.height, image.width, channels_})
                                 : Tensor(type_, {1, channels_, image.height, image.width});
  const int64_t pixels = image.height * image.width;
  for (int64_t channel = 0; channel < channels_; ++channel) {
    const float mean = for_channel(steps_.mean, channel, 0),
                deviation = for_channel(steps_.deviation, channel, 1);
    const int64_t source = steps_.bgr ? channels_ - 1 - channel : channel;
    for (int64_t i = 0; i < pixels; ++i) {
      const float value = image.values[i * channels_ + source];
      set_element(tensor, channels_last_ ? i * channels_ + channel : channel * pixels + i,
                  type_ == DataType::uint8 ? std::round(value * 255) : (value - mean) / deviation);
    }
  }
  return tensor;
}

}  // namespace plait::cli
