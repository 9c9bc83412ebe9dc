#include "pairs.hpp"

#include "functions.hpp"

namespace plait::ort {

const char* find_entry(const Entries& entries, std::string_view key) {
  const auto found = entries.find(key);
  return found != entries.end() ? found->second.c_str() : nullptr;
}

void Pairs::refresh() {
  keys.clear();
  values.clear();
  for (const auto& [key, value] : entries) {
    keys.push_back(key.c_str());
    values.push_back(value.c_str());
  }
}

void CreateKeyValuePairs(Pairs** pairs) { *pairs = new Pairs; }

void AddKeyValuePair(Pairs* pairs, const char* key, const char* value) {
  if (key == nullptr || *key == '\0' || value == nullptr) return;
  pairs->entries[key] = value;
  pairs->refresh();
}

void RemoveKeyValuePair(Pairs* pairs, const char* key) {
  if (key != nullptr && pairs->entries.erase(key) > 0) pairs->refresh();
}

const char* GetKeyValue(const Pairs* pairs, const char* key) {
  return key != nullptr ? find_entry(pairs->entries, key) : nullptr;
}

void GetKeyValuePairs(const Pairs* pairs, Names* keys, Names* values, size_t* count) {
  *keys = pairs->keys.data();
  *values = pairs->values.data();
  *count = pairs->keys.size();
}

}  // namespace plait::ort
