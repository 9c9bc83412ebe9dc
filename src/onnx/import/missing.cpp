#include "onnx/import/missing.hpp"

namespace plait::onnx {

void Missing::add_node(const NodeProto& node, std::string_view reason) {
  const std::string_view domain = node.domain.empty() ? "ai.onnx" : node.domain;
  const std::string opset = node.opset > 0 ? fmt::format("opset {}", node.opset) : "no opset imported";
  add(fmt::format("{} (domain {}, {}){}{}", node.op_type, domain, opset, reason.empty() ? "" : ": ", reason),
      fmt::format("node '{}'", node.name));
}

void Missing::add(std::string description, std::string place) {
  const auto [position, fresh] = positions_.emplace(description, items_.size());
  if (fresh) items_.push_back({std::move(description), std::move(place)});
  ++items_[position->second].count;
}

void Missing::report() const {
  if (items_.empty()) return;
  std::string text = "it uses what plait does not support:";
  for (const Item& item : items_) {
    text += "\n  " + item.description;
    text += ", at " + item.first_place;
    if (item.count > 1) text += fmt::format(" and {} more", item.count - 1);
  }
  throw UnsupportedError(text);
}

}  // namespace plait::onnx
