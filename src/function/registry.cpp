// The process's one table of named functions. A forked child inherits it, and it is never destroyed, so it
// serves static constructors and destructors too.
#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>

#include "base/error.hpp"
#include "base/leaf_mutex.hpp"
#include "function/custom_ops.hpp"
#include "function/provider.hpp"
#include "function/registration.hpp"

namespace plait {
namespace {

using Entry = std::shared_ptr<const Registration>;
using Table = std::map<std::string, Entry, std::less<>>;

// Guards `made`. No entry may be dropped under it: a function's destructor can call back, or take the GIL.
constinit LeafMutex mutex;
constinit Table* made = nullptr;

Table& table(const std::lock_guard<LeafMutex>& /*held*/) {
  if (made == nullptr) made = new Table;
  return *made;
}

constinit std::atomic<void (*)()> provider = nullptr;

void ask_provider() {
  if (const auto provide = provider.load()) provide();
}

constexpr std::string_view separator = "::";

bool names_op(std::string_view name) { return name.find(separator) != std::string_view::npos; }

std::string op_name(std::string_view domain, std::string_view op) {
  return fmt::format("{}{}{}", domain.empty() ? "ai.onnx" : domain, separator, op);
}

void add(Registration registration, bool override) {
  // C could neither list nor find such a name.
  require<InputError>(registration.name.find('\0') == std::string::npos, "a name must not hold a zero byte");
  ask_provider();
  Entry entry = std::make_shared<const Registration>(std::move(registration));
  {
    const std::lock_guard lock(mutex);
    Entry& slot = table(lock)[entry->name];
    if (slot == nullptr || override) return slot.swap(entry);
  }
  fail<InputError>("'{}' is registered already; unregister it, or ask to override it", entry->name);
}

[[noreturn]] void fail_unknown(std::string_view name) {
  constexpr size_t most = 20;
  const std::vector<std::string> names = functions();
  std::string known = names.empty() ? "none" : "";
  for (size_t i = 0; i < std::min(names.size(), most); ++i)
    known += fmt::format("{}'{}'", i == 0 ? "" : ", ", names[i]);
  if (names.size() > most) known += fmt::format(" and {} more", names.size() - most);
  fail<InputError>("there is no function '{}'; the registered ones are {}", name, known);
}

}  // namespace

void set_function_provider(void (*provide)()) { provider = provide; }

void register_function(std::string_view name, Function function, bool override) {
  require<InputError>(!name.empty(), "a function's name is empty");
  require<InputError>(!names_op(name), "the name '{}' holds '{}', which marks operators", name, separator);
  add({std::string(name), std::move(function)}, override);
}

void register_op(std::string_view domain, std::string_view op, Function compute, ShapeRule infer,
                 bool override) {
  require<InputError>(!op.empty(), "an operator's name is empty");
  add({op_name(domain, op), std::move(compute), std::move(infer)}, override);
}

Function function(std::string_view name) {
  ask_provider();
  {
    const std::lock_guard lock(mutex);
    const auto found = table(lock).find(name);
    if (found != table(lock).end()) return found->second->function;
  }
  fail_unknown(name);
}

void unregister(std::string_view name) {
  ask_provider();
  Table::node_type removed;
  {
    const std::lock_guard lock(mutex);
    const auto found = table(lock).find(name);
    if (found != table(lock).end()) removed = table(lock).extract(found);
  }
  if (removed.empty()) fail_unknown(name);
}

std::vector<std::string> functions() {
  ask_provider();
  std::vector<std::string> names;
  const std::lock_guard lock(mutex);
  for (const auto& item : table(lock)) names.push_back(item.first);
  return names;
}

CustomOps custom_ops() {
  CustomOps ops;
  const std::lock_guard lock(mutex);
  for (const auto& [name, entry] : table(lock)) {
    if (names_op(name)) ops.push_back(entry);
  }
  return ops;
}

Entry find_custom_op(const CustomOps& ops, std::string_view domain, std::string_view op) {
  if (ops.empty()) return nullptr;
  const std::string name = op_name(domain, op);
  const auto found = std::find_if(ops.begin(), ops.end(), [&](const Entry& x) { return x->name == name; });
  return found != ops.end() ? *found : nullptr;
}

}  // namespace plait
