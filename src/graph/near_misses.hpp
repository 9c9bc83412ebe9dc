// The rewrites that nearly applied while a model was loaded, and why each did not: `plait inspect --why`.
#pragma once

#include <map>
#include <optional>

#include "graph/graph.hpp"

namespace plait {

struct NearMiss {
  std::string node, op;  ///< the last node of those that the rewrite would have replaced
  std::string rewrite, reason;

  auto operator<=>(const NearMiss&) const = default;
};

/// Collects the near misses on its thread while it lives. Without one, nobody looks for them.
class NearMissLog {
 public:
  NearMissLog();
  ~NearMissLog();
  NearMissLog(const NearMissLog&) = delete;
  NearMissLog& operator=(const NearMissLog&) = delete;

  static bool is_open();
  /// Does nothing if no log is open, or if it has this entry already.
  static void note(std::string_view rewrite, const Node& node, std::string_view reason);
  /// Drops the entries of a node that another rewrite has taken after all.
  static void forget(const Node& node);

  /// In the order in which they were found.
  std::vector<NearMiss> entries() const;

 private:
  NearMissLog* outer_;
  std::map<NearMiss, size_t> ranks_;
  size_t next_rank_ = 0;
};

/// Whether a computed value has a use that is none of these nodes.
bool is_used_outside(const Value& value, std::span<const Node* const> inside);
/// If so, a sentence that names it.
std::optional<std::string> use_outside(const Value& value, std::span<const Node* const> inside);

}  // namespace plait
