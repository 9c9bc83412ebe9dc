// Functions, their arguments and their results.
#include <limits>
#include <plait/function.hpp>

#include "base/error.hpp"

namespace plait {
namespace {

// In the order of Any's alternatives.
constexpr std::string_view kind_names[] = {"none",  "a bool",   "an integer", "a real number", "a string",
                                           "bytes", "a tensor", "a list",     "a function"};
static_assert(std::size(kind_names) == std::variant_size_v<Any::Variant>);

}  // namespace

std::shared_ptr<const Function::Body> Function::share(Body body) {
  require<InputError>(static_cast<bool>(body), "a function has no body");
  return std::make_shared<const Body>(std::move(body));
}

Any Function::call(const Call& arguments) const { return (*body_)(arguments); }

std::string_view Any::kind() const { return kind_names[value_.index()]; }

void Any::refuse(size_t wanted) const {
  fail<InputError>("a value is {}; expected {}", kind(), kind_names[wanted]);
}

void Any::require_signed(uint64_t value) {
  require<InputError>(value <= std::numeric_limits<int64_t>::max(), "the integer {} does not fit int64",
                      value);
}

const Any& Call::operator[](size_t index) const {
  require<InputError>(index < positional.size(), "the call has {} positional arguments; expected at least {}",
                      positional.size(), index + 1);
  return positional[index];
}

const Any& Call::operator[](std::string_view keyword) const {
  const Any* const value = find(keyword);
  if (value == nullptr) fail<InputError>("the call lacks the keyword argument '{}'", keyword);
  return *value;
}

const Any* Call::find(std::string_view keyword) const {
  for (const Keyword& given : keywords) {
    if (given.name == keyword) return &given.value;
  }
  return nullptr;
}

void Call::add(Any value) { positional.push_back(std::move(value)); }

void Call::add(Keyword keyword) {
  require<InputError>(find(keyword.name) == nullptr, "the keyword argument '{}' is given twice",
                      keyword.name);
  keywords.push_back(std::move(keyword));
}

}  // namespace plait
