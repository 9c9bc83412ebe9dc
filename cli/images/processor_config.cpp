// What a Hugging Face preprocessor_config.json asks for. Each of transformers' processors has defaults and
// rules of its own that the file does not state, so only those that are known here are followed.
#include "images/preprocess.hpp"
#include "json.hpp"
#include "text.hpp"

namespace plait::cli {
namespace {

enum class BareSize { square, shorter_side };

struct Processor {
  std::string_view name, model_type;
  BareSize bare_size;  ///< what `size` means as one number
  Filter filter;
  bool crops;
};

constexpr Processor processors[] = {
    {"Beit", "beit", BareSize::square, Filter::bicubic, true},
    {"Bit", "bit", BareSize::shorter_side, Filter::bicubic, true},
    {"CLIP", "clip", BareSize::shorter_side, Filter::bicubic, true},
    {"ConvNext", "convnext", BareSize::shorter_side, Filter::bicubic, false},
    {"ConvNext", "resnet", BareSize::shorter_side, Filter::bicubic, false},
    {"DeiT", "deit", BareSize::square, Filter::bicubic, true},
    {"MobileNetV1", "mobilenet_v1", BareSize::shorter_side, Filter::bilinear, true},
    {"MobileNetV2", "mobilenet_v2", BareSize::shorter_side, Filter::bilinear, true},
    {"MobileViT", "mobilevit", BareSize::shorter_side, Filter::bicubic, true},
    {"Segformer", "segformer", BareSize::square, Filter::bilinear, false},
    {"Siglip", "siglip", BareSize::square, Filter::bicubic, false},
    {"ViT", "swin", BareSize::square, Filter::bilinear, false},
    {"ViT", "vit", BareSize::square, Filter::bilinear, false},
};

/// A null counts as absent.
template <class T>
T setting(const Json& config, const char* key, const T& absent) {
  return config.contains(key) && !config[key].is_null() ? config[key].get<T>() : absent;
}

const Processor& find_processor(const Json& config, std::string_view model_type) {
  const auto stated =
      setting(config, "image_processor_type", setting<std::string>(config, "feature_extractor_type", ""));
  const std::string name =
      stated.substr(0, std::min(stated.find("ImageProcessor"), stated.find("FeatureExtractor")));
  for (const Processor& processor : processors) {
    if (stated.empty() ? processor.model_type == model_type : processor.name == name) return processor;
  }
  throw UnsupportedError(
      fmt::format("the steps of {} are not known", stated.empty() ? "its processor" : stated));
}

std::vector<int64_t> sizes_in(const Json& size, BareSize bare) {
  std::vector<int64_t> sizes;
  if (size.is_number()) {
    sizes.assign(bare == BareSize::square ? 2 : 1, size.get<int64_t>());
  } else if (size.is_array()) {
    sizes = {size.at(0), size.at(1)};
  } else if (size.contains("shortest_edge")) {
    expect<UnsupportedError>(setting<int64_t>(size, "longest_edge", 0) == 0,
                             "longest_edge is not implemented");
    sizes.push_back(size["shortest_edge"]);
  } else {
    sizes = {size.at("height"), size.at("width")};
  }
  for (const int64_t each : sizes) expect(each >= 1 && each <= 1 << 20, "it has the size {}", each);
  return sizes;
}

void read_geometry(const Json& config, const Processor& processor, Preprocessing& steps) {
  const int filter = setting(config, "resample", static_cast<int>(processor.filter));
  steps.filter = static_cast<Filter>(filter);
  expect<UnsupportedError>(steps.filter == Filter::bilinear || steps.filter == Filter::bicubic,
                           "resample is {}, and only 2 and 3 are implemented", filter);
  if (setting(config, "do_resize", true)) steps.resize = sizes_in(config.at("size"), processor.bare_size);
  if (setting(config, "do_center_crop", processor.crops))
    steps.crop = sizes_in(config.at("crop_size"), BareSize::square);
  if (processor.name != "ConvNext" || steps.resize.size() != 1) return;
  // ConvNeXt crops from a larger image below 384 pixels, and distorts from there on.
  const int64_t side = steps.resize[0];
  const double share = setting(config, "crop_pct", 224.0 / 256);
  expect(share >= 0.01 && share <= 1, "crop_pct is {}", share);
  steps.resize = side < 384 ? std::vector{static_cast<int64_t>(static_cast<double>(side) / share)}
                            : std::vector{side, side};
  steps.crop = {side, side};
}

std::vector<float> by_channel(const Json& values) {
  return values.is_array() ? values.get<std::vector<float>>() : std::vector{values.get<float>()};
}

void read_values(const Json& config, const Processor& processor, Preprocessing& steps) {
  const bool is_mobile_vit = processor.name == "MobileViT";
  steps.bgr = is_mobile_vit && setting(config, "do_flip_channel_order", true);
  if (!is_mobile_vit && setting(config, "do_normalize", true)) {
    steps.mean = by_channel(config.at("image_mean"));
    steps.deviation = by_channel(config.at("image_std"));
  }
  const double range =
      255 * (setting(config, "do_rescale", true) ? setting(config, "rescale_factor", 1 / 255.0) : 1);
  expect(range > 0 && std::ranges::all_of(steps.deviation, [](float x) { return x > 0; }),
         "a scale is not positive");
  steps.range = static_cast<float>(range);
}

}  // namespace

Preprocessing parse_processor_config(std::string_view text, std::string_view model_type) try {
  const Json config = Json::parse(text);
  const Processor& processor = find_processor(config, model_type);
  expect<UnsupportedError>(!setting(config, "do_pad", false), "do_pad is not implemented");
  Preprocessing steps{.rounds_crop_down = true};
  read_geometry(config, processor, steps);
  read_values(config, processor, steps);
  return steps;
} catch (const Json::exception& error) {
  throw InputError(error.what());
}

}  // namespace plait::cli
