// Collects everything in a model that plait does not implement, so that one error can list it all.
#pragma once

#include <map>

#include "onnx/format/proto.hpp"

namespace plait::onnx {

class Missing {
 public:
  /// `reason` is empty if the operator as a whole is missing.
  void add_node(const NodeProto& node, std::string_view reason = {});
  /// Anything else, such as an input of a type that plait cannot hold. `place` is such as "input 'x'".
  void add(std::string description, std::string place);

  /// Throws UnsupportedError if anything was added.
  void report() const;

 private:
  struct Item {
    std::string description, first_place;
    size_t count = 0;
  };

  std::vector<Item> items_;
  std::map<std::string, size_t> positions_;  // in `items_`, by description
};

}  // namespace plait::onnx
