#include "graph/near_misses.hpp"

#include <algorithm>
#include <utility>

namespace plait {
namespace {

constinit thread_local NearMissLog* open_log = nullptr;

const Node* reader_outside(const Value& value, std::span<const Node* const> inside) {
  for (const Node* reader : value.readers) {
    if (std::ranges::find(inside, reader) == inside.end()) return reader;
  }
  return nullptr;
}

}  // namespace

NearMissLog::NearMissLog() : outer_(std::exchange(open_log, this)) {}
NearMissLog::~NearMissLog() { open_log = outer_; }

bool NearMissLog::is_open() { return open_log != nullptr; }

void NearMissLog::note(std::string_view rewrite, const Node& node, std::string_view reason) {
  if (open_log == nullptr) return;
  open_log->ranks_.emplace(
      NearMiss{node.name, std::string(node.op->name()), std::string(rewrite), std::string(reason)},
      open_log->next_rank_++);
}

void NearMissLog::forget(const Node& node) {
  if (open_log == nullptr) return;
  auto& ranks = open_log->ranks_;
  auto entry = ranks.lower_bound({node.name, std::string(node.op->name())});
  while (entry != ranks.end() && entry->first.node == node.name && entry->first.op == node.op->name())
    entry = ranks.erase(entry);
}

std::vector<NearMiss> NearMissLog::entries() const {
  std::vector<NearMiss> entries;
  entries.reserve(ranks_.size());
  for (const auto& entry : ranks_) entries.push_back(entry.first);
  std::ranges::sort(entries, {}, [&](const NearMiss& entry) { return ranks_.at(entry); });
  return entries;
}

bool is_used_outside(const Value& value, std::span<const Node* const> inside) {
  return value.is_output || reader_outside(value, inside) != nullptr;
}

std::optional<std::string> use_outside(const Value& value, std::span<const Node* const> inside) {
  if (value.is_output)
    return fmt::format("the result of {} is an output of the model", value.producer->label());
  const Node* reader = reader_outside(value, inside);
  if (reader == nullptr) return std::nullopt;
  return fmt::format("the result of {} is also read by {}", value.producer->label(), reader->label());
}

}  // namespace plait
