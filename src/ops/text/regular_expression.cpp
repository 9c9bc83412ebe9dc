#include "ops/text/regular_expression.hpp"

#include <re2/re2.h>

#include <algorithm>

#include "base/checkpoint.hpp"
#include "base/error.hpp"

namespace plait {

RegularExpression::RegularExpression(std::string pattern, bool takes_longest)
    : pattern_(std::move(pattern)), takes_longest_(takes_longest) {
  const Matcher first(*this);
  // Without a negation, an escape or a nested class, ASCII in the pattern matches only ASCII.
  const std::string_view text = pattern_;
  const auto is_plain = [](char c) {
    return c >= ' ' && c <= '~' && c != '^' && c != '\\' && c != '[' && c != ']';
  };
  if (text.size() < 4 || !text.starts_with('[') || !text.ends_with("]+") ||
      !std::ranges::all_of(text.substr(1, text.size() - 3), is_plain))
    return;
  run_of_.emplace();
  for (char byte = 0; byte < 127; ++byte) (*run_of_)[byte] = first.matches_all({&byte, 1});
}

RegularExpression::~RegularExpression() {
  for (const std::atomic<RE2*>& compiled : idle_) delete compiled.load();
}

RegularExpression::Matcher::Matcher(const RegularExpression& expression) : expression_(expression) {
  for (std::atomic<RE2*>& place : expression.idle_) {
    if (place.load(std::memory_order_relaxed) != nullptr) compiled_.reset(place.exchange(nullptr));
    if (compiled_) return;
  }
  RE2::Options options;
  options.set_log_errors(false);
  options.set_longest_match(expression.takes_longest_);
  compiled_ = std::make_unique<RE2>(expression.pattern_, options);
  require(compiled_->ok(), "the pattern '{:.200}' is not valid in RE2's syntax: {:.200}", expression.pattern_,
          compiled_->error());
}

RegularExpression::Matcher::~Matcher() {
  RE2* const compiled = compiled_.release();
  for (std::atomic<RE2*>& place : expression_.idle_) {
    if (RE2* vacant = nullptr; place.compare_exchange_strong(vacant, compiled)) return;
  }
  delete compiled;
}

bool RegularExpression::Matcher::matches_all(std::string_view text) const {
  checkpoint(std::ssize(text) + 16);
  return RE2::FullMatch({text.data(), text.size()}, *compiled_);
}

std::optional<std::string_view> RegularExpression::Matcher::find(std::string_view text, size_t from) const {
  checkpoint(64);
  if (const auto& members = expression_.run_of_) {
    const auto is_member = [&](uint8_t byte) { return (*members)[byte]; };
    const auto start = std::ranges::find_if(text.substr(from).begin(), text.end(), is_member);
    if (start == text.end()) return std::nullopt;
    return std::string_view(start, std::ranges::find_if_not(start, text.end(), is_member));
  }
  re2::StringPiece found;
  if (!compiled_->Match({text.data(), text.size()}, from, text.size(), RE2::UNANCHORED, &found, 1))
    return std::nullopt;
  return std::string_view(found.data(), found.size());
}

}  // namespace plait
