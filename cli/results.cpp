#include "results.hpp"

#include "classes.hpp"
#include "elements.hpp"
#include "json.hpp"
#include "text.hpp"

namespace plait::cli {
namespace {

Json value_at(const Tensor& tensor, size_t index) {
  if (tensor.type() == DataType::string) return element_text(tensor, index);
  const Number value = element(tensor, index);
  if (is_floating(tensor.type())) return static_cast<double>(value);
  if (tensor.type() == DataType::boolean) return value != 0;
  return value < 0 ? Json(static_cast<int64_t>(value)) : Json(static_cast<uint64_t>(value));
}

Json to_json(const std::string& name, const Tensor& tensor, bool with_values) {
  Json result = {{"name", name}, {"dtype", name_of(tensor.type())}, {"shape", tensor.shape()}};
  if (!with_values) return result;
  Json& values = result["values"] = Json::array();
  for (size_t i = 0; i < tensor.size(); ++i) values.push_back(value_at(tensor, i));
  return result;
}

void print_summary(const std::string& name, const Tensor& tensor) {
  constexpr size_t shown = 10;
  fmt::print("{}: {} {}:", name, name_of(tensor.type()), format_shape(tensor.shape()));
  for (size_t i = 0; i < std::min(tensor.size(), shown); ++i) {
    const auto real = static_cast<double>(element(tensor, i));
    fmt::print(" {}", is_floating(tensor.type()) ? fmt::format("{:.6g}", real) : value_at(tensor, i).dump());
  }
  fmt::print("{}\n", tensor.size() > shown ? " ..." : "");
}

void print_classes(const std::vector<Class>& classes) {
  for (size_t i = 0; i < classes.size(); ++i) {
    const Class& item = classes[i];
    if (classes.back().row != 0 && (i == 0 || classes[i - 1].row != item.row))
      fmt::print("row {}:\n", item.row);
    fmt::print("  {:.4f}  {}\n", item.probability, item.label);
  }
}

}  // namespace

std::vector<NamedTensor> tensors_of(const Outputs& outputs) {
  std::vector<NamedTensor> tensors;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i] && !outputs[i].is_sequence()) tensors.push_back({outputs.name(i), outputs[i]});
    if (outputs[i].keys()) tensors.push_back({outputs.name(i) + "/keys", outputs[i].keys()});
    const auto items = outputs[i].items();
    for (size_t item = 0; item < items.size(); ++item)
      tensors.push_back({fmt::format("{}/{}", outputs.name(i), item), items[item]});
  }
  return tensors;
}

ResultPrinter::ResultPrinter(const Options& options)
    : top_(options.top), json_(options.json), saved_(!options.output.empty()) {
  if (options.labels.empty()) return;
  labels_ = naming(options.labels, [&] { return parse_labels(read_file(options.labels)); });
  if (top_ == 0) top_ = 5;
}

std::vector<Class> ResultPrinter::classes_of(const Outputs& outputs) const {
  return top_ != 0 ? top_classes(outputs, top_, labels_) : std::vector<Class>();
}

void ResultPrinter::print(const Outputs& outputs, const std::string& file) const {
  if (json_) return fmt::print("{}\n", json_text(outputs, file, top_ == 0 && !saved_));
  const std::vector<Class> classes = classes_of(outputs);
  if (!file.empty()) fmt::print("{}\n", file);
  print_classes(classes);
  if (top_ != 0) return;
  for (const auto& [name, tensor] : tensors_of(outputs)) print_summary(name, tensor);
}

std::string ResultPrinter::json_text(const Outputs& outputs, const std::string& file,
                                     bool with_values) const {
  Json result;
  if (!file.empty()) result["file"] = file;
  result["outputs"] = Json::array();
  for (const auto& [name, tensor] : tensors_of(outputs))
    result["outputs"].push_back(to_json(name, tensor, with_values));
  if (top_ != 0) result["top"] = Json::array();
  for (const auto& [row, index, label, probability] : classes_of(outputs)) {
    result["top"].push_back({{"row", row}, {"index", index}, {"label", label}, {"probability", probability}});
  }
  return one_line(result);
}

}  // namespace plait::cli
