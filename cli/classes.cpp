#include "classes.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "elements.hpp"
#include "json.hpp"
#include "text.hpp"

namespace plait::cli {
namespace {

// The last axis, past any of size 1 behind the batch and the classes, as in [N, 1000, 1, 1].
size_t class_count(std::span<const int64_t> shape) {
  while (shape.size() > 2 && shape.back() == 1) shape = shape.first(shape.size() - 1);
  return shape.empty() ? 1 : shape.back();
}

void to_probabilities(std::vector<double>& scores) {
  // Loose enough for a softmax that was rounded to 16 bits.
  constexpr double tolerance = 5e-3;
  const auto sum = [&] { return std::accumulate(scores.begin(), scores.end(), 0.0); };
  if (*std::min_element(scores.begin(), scores.end()) >= 0 && std::abs(sum() - 1) < tolerance) return;
  const double largest = *std::max_element(scores.begin(), scores.end());
  for (double& score : scores) score = score == largest ? 1 : std::exp(score - largest);
  const double total = sum();
  for (double& score : scores) score /= total;
}

Labels labels_in(const Json& file) try {
  if (file.is_array()) return {file.get<std::vector<std::string>>()};
  expect(file.contains("id2label") || file.contains("0"), "it has no id2label");
  const Json& names = file.contains("id2label") ? file["id2label"] : file;
  // As transformers' pipelines decide.
  Labels labels{.are_independent =
                    names.size() == 1 || file.value("problem_type", Json()) == "multi_label_classification"};
  for (size_t index = 0; index < names.size(); ++index) {
    expect(names.contains(std::to_string(index)), "it has {} labels, but none for class {}", names.size(),
           index);
    labels.names.push_back(names[std::to_string(index)]);
  }
  return labels;
} catch (const Json::exception& error) {
  throw InputError(fmt::format("its labels are not strings: {}", error.what()));
}

}  // namespace

Labels parse_labels(std::string_view text) {
  constexpr std::string_view bom = "\xEF\xBB\xBF";
  if (text.starts_with(bom)) text.remove_prefix(bom.size());
  expect(text.find('\0') == std::string_view::npos, "it has null bytes, as UTF-16 does; save it as UTF-8");
  text = text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
  expect(!text.empty(), "it has no labels");
  // A label may begin with a bracket too, as "[PAD]" does.
  if (const Json file = Json::parse(text, nullptr, false); file.is_structured()) return labels_in(file);
  expect(!text.starts_with("{\n") && !text.starts_with("{\r") && !text.starts_with("{\""),
         "it begins as JSON, but is not valid");
  std::vector<std::string> labels;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find_first_of("\r\n", start), text.size());
    labels.emplace_back(text.substr(start, end - start));
    start = end + (text.substr(end).starts_with("\r\n") ? 2 : 1);
  }
  return {labels};
}

std::vector<Class> top_classes(const Outputs& outputs, size_t count, const Labels& given) {
  const std::vector<std::string>& labels = given.names;
  const Tensor& output = outputs[0];
  expect(output && !output.is_sequence(), "output '{}' is no tensor, so it has no top classes",
         outputs.name(0));
  expect(output.type() != DataType::string, "output '{}' holds strings, so it has no top classes",
         outputs.name(0));
  const size_t classes = class_count(output.shape());
  expect(labels.empty() || labels.size() == classes, "--labels has {} labels, but output '{}' has {} classes",
         labels.size(), outputs.name(0), classes);
  count = std::min(count, classes);
  std::vector<Class> result;
  for (size_t row = 0; row * classes < output.size(); ++row) {
    std::vector<double> scores(classes);
    for (size_t i = 0; i < classes; ++i) {
      scores[i] = static_cast<double>(element(output, row * classes + i));
      expect(!std::isnan(scores[i]), "output '{}' has NaN in row {}, so it has no top classes",
             outputs.name(0), row);
    }
    // Ranked by score, since softmax may round distant ones to the same 0.
    std::vector<size_t> order(classes);
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](size_t a, size_t b) { return scores[a] > scores[b]; });
    if (given.are_independent) {
      for (double& score : scores) score = 1 / (1 + std::exp(-score));
    } else {
      to_probabilities(scores);
    }
    for (const size_t index : std::span(order).first(count)) {
      result.push_back(
          {row, index, labels.empty() ? fmt::format("class {}", index) : labels[index], scores[index]});
    }
  }
  return result;
}

}  // namespace plait::cli
