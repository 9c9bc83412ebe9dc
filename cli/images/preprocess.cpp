#include "images/preprocess.hpp"

#include <algorithm>
#include <cmath>

#include "elements.hpp"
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

Image resize_as_asked(const Image& image, const std::vector<int64_t>& sizes, Filter filter) {
  if (sizes.size() == 2) return resize(image, sizes[0], sizes[1], filter);
  const int64_t shorter = std::min(image.height, image.width);
  return resize(image, sizes[0] * image.height / shorter, sizes[0] * image.width / shorter, filter);
}

}  // namespace

void Preprocessing::infer_range() {
  // No mean of values from 0 to 1 lies above 1. Their deviation is at most 0.5, but some people divide by 2.
  const auto is_mean_large = [](float value) { return value > 1; };
  const bool has_large_mean = std::ranges::any_of(mean, is_mean_large);
  const bool has_large_deviation = std::ranges::any_of(deviation, [](float value) { return value > 4; });
  if (!has_large_mean && !has_large_deviation) return;
  const auto is_fraction = [](float value) { return value > 0 && value < 1; };
  expect<UsageError>(std::ranges::none_of(has_large_mean ? deviation : mean, is_fraction),
                     "--mean {} and --std {} disagree: one is for pixels of 0..255, and the other for 0..1",
                     format_values(mean), format_values(deviation));
  range = 255;
}

void Preprocessing::fill_from(const Preprocessing& defaults) {
  if (resize.empty()) resize = defaults.resize;
  if (crop.empty()) crop = defaults.crop;
  if (mean.empty() && deviation.empty()) range = defaults.range;
  bgr = bgr || defaults.bgr;
  const auto fill = [&](std::vector<float>& own, const std::vector<float>& given) {
    if (!own.empty()) return;
    for (const float value : given) own.push_back(value * (range / defaults.range));
    if (bgr != defaults.bgr) std::ranges::reverse(own);
  };
  fill(mean, defaults.mean);
  fill(deviation, defaults.deviation);
  filter = defaults.filter;
  rounds_crop_down = defaults.rounds_crop_down;
}

Preprocessing imagenet_steps() {
  return {.resize = {256},
          .crop = {224},
          .mean = {0.485F, 0.456F, 0.406F},
          .deviation = {0.229F, 0.224F, 0.225F}};
}

Colour parse_colour(const std::string& text) {
  const std::string numbers = text == "white" ? "#ffffff" : text == "black" ? "#000000" : text;
  unsigned red = 0, green = 0, blue = 0;
  int length = 0;
  const bool is_hex = numbers.starts_with('#') && numbers.size() == 7;
  // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): three digits cannot overflow
  std::sscanf(numbers.c_str(), is_hex ? "#%2x%2x%2x%n" : "%3u,%3u,%3u%n", &red, &green, &blue, &length);
  expect<UsageError>(length > 0 && length == std::ssize(numbers) && std::max({red, green, blue}) <= 255,
                     "--background: '{}' is not white, black, #rrggbb, or R,G,B from 0 to 255", text);
  return {{red / 255.0, green / 255.0, blue / 255.0}, text};
}

ImageReader::ImageReader(const TensorInfo& input, Preprocessing steps)
    : steps_(std::move(steps)), type_(input.dtype) {
  const auto require_image = [&](bool holds) {
    expect(holds, "input '{}' is {}, but an image needs 4 axes, 1 or 3 channels, and floating point or uint8",
           input.name, to_string(input));
  };
  require_image((!input.shape || input.shape->size() == 4) &&
                (is_floating(type_) || type_ == DataType::uint8));
  expect(steps_.obstacle.empty(),
         "{}; give the steps yourself, with --preprocess, or --resize, --crop, --mean and --std",
         steps_.obstacle);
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
                    format_shape(steps_.resize) + (steps_.filter == Filter::bicubic ? " (bicubic)" : ""));
  }
  if (!steps_.crop.empty()) steps.push_back("centre crop " + format_shape(steps_.crop));
  steps.push_back(type_ == DataType::uint8 || steps_.range == 255
                      ? "0..255"
                      : fmt::format("scaled to 0..{:g}", steps_.range));
  if (!steps_.mean.empty()) steps.push_back("mean " + format_values(steps_.mean));
  if (!steps_.deviation.empty()) steps.push_back("std " + format_values(steps_.deviation));
  steps.emplace_back(channels_last_ ? "as NHWC" : "as NCHW");
  return join(steps, ", ");
}

Tensor ImageReader::read(std::string_view file_bytes, const std::string& name) const {
  auto [image, shows_background] = decode_image(file_bytes, channels_, steps_.background);
  if (shows_background)
    fmt::print(stderr, "{}: its transparent parts are taken as {}; --background changes that\n", name,
               steps_.background.name);
  if (!steps_.resize.empty()) image = resize_as_asked(image, steps_.resize, steps_.filter);
  if (!steps_.crop.empty())
    image = crop_centre(image, steps_.crop[0], steps_.crop[1], steps_.rounds_crop_down);

  Tensor tensor = channels_last_ ? Tensor(type_, {1, image.height, image.width, channels_})
                                 : Tensor(type_, {1, channels_, image.height, image.width});
  const int64_t pixels = image.height * image.width;
  for (int64_t channel = 0; channel < channels_; ++channel) {
    const float mean = for_channel(steps_.mean, channel, 0),
                deviation = for_channel(steps_.deviation, channel, 1);
    const int64_t source = steps_.bgr ? channels_ - 1 - channel : channel;
    for (int64_t i = 0; i < pixels; ++i) {
      const float value = image.values[i * channels_ + source];
      set_element(
          tensor, channels_last_ ? i * channels_ + channel : channel * pixels + i,
          type_ == DataType::uint8 ? std::round(value * 255) : (value * steps_.range - mean) / deviation);
    }
  }
  return tensor;
}

}  // namespace plait::cli
