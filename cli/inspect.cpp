// plait inspect: a model's inputs, outputs, operators, fusions and placement, as text or as a Graphviz graph.
#include <utility>

#include "commands.hpp"
#include "json.hpp"
#include "model_folder.hpp"
#include "text.hpp"

namespace plait::cli {
namespace {

using Counts = std::map<std::string, size_t>;

void print_counts(std::string_view title, const Counts& counts) {
  if (counts.empty()) return;
  std::vector<std::pair<std::string, size_t>> sorted(counts.begin(), counts.end());
  std::stable_sort(sorted.begin(), sorted.end(),
                   [](const auto& a, const auto& b) { return a.second > b.second; });
  fmt::print("\n{}\n", title);
  for (const auto& [name, count] : sorted) fmt::print("  {:>5}  {}\n", count, name);
}

void print_untuned(const Json& nodes) {
  constexpr size_t most_shown = 20;
  std::multimap<double, const Json*, std::greater<>> by_cost;
  for (const Json& node : nodes) {
    if (!node["tuned"].get<bool>()) by_cost.emplace(node["elements"].get<double>(), &node);
  }
  if (!by_cost.empty()) fmt::print("\nwithout a tuned kernel, by the elements that each reads and writes\n");
  size_t shown = 0;
  for (const auto& [elements, node] : by_cost) {
    if (shown++ == most_shown) return fmt::print("  and {} more\n", by_cost.size() - most_shown);
    fmt::print("  {:>12.0f}  {} ({})\n", elements, text_of(*node, "name"), text_of(*node, "op"));
  }
}

void print_text(const Json& model) {
  fmt::print("opset {}, IR version {}", model["opset"].get<int64_t>(), model["ir_version"].get<int64_t>());
  const std::string producer = text_of(model, "producer");
  fmt::print("{}\n", producer.empty() ? "" : ", from " + producer + " " + text_of(model, "producer_version"));
  for (const auto& entry : model["metadata"].items()) {
    fmt::print("  {}: {:.100}\n", entry.key(), entry.value().get<std::string>());
  }
  for (const char* side : {"inputs", "outputs"}) {
    fmt::print("\n{}\n", side);
    for (const Json& tensor : model[side])
      fmt::print("  {}  {}\n", text_of(tensor, "name"), text_of(tensor, "type"));
  }

  Counts fusions, placement;
  for (const Json& node : model["nodes"]) {
    if (node["origins"].size() > 1) ++fusions[text_of(node, "op")];
    ++placement[text_of(node, "device")];
  }
  print_counts("operators", model["operators"].get<Counts>());
  print_counts("fusions", fusions);
  print_counts("placement of the optimised nodes", placement);
  print_untuned(model["nodes"]);

  const char* title = "\nfell back to the CPU\n";
  for (const Json& node : model["nodes"]) {
    if (text_of(node, "reason").empty()) continue;
    fmt::print("{}  {} ({}): {}\n", std::exchange(title, ""), text_of(node, "name"), text_of(node, "op"),
               text_of(node, "reason"));
  }
}

void print_near_misses(const Json& misses) {
  fmt::print("\nnear misses\n{}", misses.empty() ? "  none\n" : "");
  for (const Json& miss : misses) {
    fmt::print("  {}, at {} ({}): {}\n", text_of(miss, "rewrite"), text_of(miss, "node"), text_of(miss, "op"),
               text_of(miss, "reason"));
  }
}

// The two lines as a quoted label; DOT escapes as JSON does.
std::string label(const std::string& first, const std::string& second) {
  return Json(first + "\n" + second).dump();
}

void print_dot(const Json& model) {
  std::map<size_t, std::pair<std::string, std::string>> sources;  // by value: its vertex, and its type
  const auto print_edge = [&](const Json& value, const std::string& to) {
    const auto source = sources.find(value.get<size_t>());
    if (source == sources.end()) return;  // constants are left out
    fmt::print("  {} -> {} [label={}];\n", source->second.first, to, Json(source->second.second).dump());
  };
  size_t count = 0;
  Counts colours;  // by device, out of a Brewer scheme of nine; the CPU has none
  const auto print_vertex = [&](const Json& item, const char* second_line, std::string_view shape) {
    std::string vertex = fmt::format("v{}", count++);
    const std::string device = item.value("device", "cpu");
    std::string second = text_of(item, second_line), style;
    if (device != "cpu") {
      second += " on " + device;
      const size_t colour = colours.emplace(device, colours.size()).first->second;
      style = fmt::format(", style=filled, fillcolor=\"/pastel19/{}\"", colour % 9 + 1);
    }
    fmt::print("  {} [shape={}, label={}{}];\n", vertex, shape, label(text_of(item, "name"), second), style);
    return vertex;
  };

  fmt::print("digraph model {{\n");
  for (const Json& input : model["inputs"]) sources[input["id"]] = {print_vertex(input, "type", "oval"), ""};
  for (const Json& node : model["nodes"]) {
    const std::string vertex = print_vertex(node, "op", "box");
    for (const Json& input : node["inputs"]) print_edge(input, vertex);
    for (const Json& output : node["outputs"]) sources[output["id"]] = {vertex, text_of(output, "type")};
  }
  for (const Json& output : model["outputs"]) print_edge(output["id"], print_vertex(output, "type", "oval"));
  fmt::print("}}\n");
}

}  // namespace

bool inspect(const Options& options) {
  const Json model =
      Json::parse(report(Report::inspect, model_file(options.models[0], options.file), options.load));
  const bool supported = model["unsupported"].is_null();
  if (options.json) {
    print_json(model);
  } else if (!supported) {
    throw UnsupportedError(text_of(model, "unsupported"));
  } else {
    options.dot ? print_dot(model) : print_text(model);
    if (options.why) print_near_misses(model["near_misses"]);
  }
  return supported;
}

}  // namespace plait::cli
