#include "passes/share_sizes.hpp"

#include "graph/replace.hpp"

namespace plait::passes {

bool SizeSharer::share(Node& node) {
  Value* const value = node.output();
  if (node.outputs.size() != 1 || value->fact.tracked.empty()) return false;
  std::string contents = to_string(value->fact);
  for (const Dim element : value->fact.tracked) {
    if (element.is_unknown()) return false;
    contents.append(" ").append(to_string(element));
  }
  Value*& first = by_contents_[contents];
  // A rewrite may have removed the earlier node since.
  if (first == nullptr || first->producer == nullptr) {
    first = value;
    return false;
  }
  replace_node(graph_, node, {{&first, 1}});
  return true;
}

}  // namespace plait::passes
