// com.microsoft's Tokenizer, with which scikit-learn's text vectorisers are exported.
#include <deque>

#include "base/checkpoint.hpp"
#include "ops/families.hpp"
#include "ops/text/on_strings.hpp"
#include "ops/text/regular_expression.hpp"
#include "ops/text/unicode.hpp"

namespace plait {
namespace {

using Tokens = std::vector<std::string_view>;
using Matcher = RegularExpression::Matcher;

/// A token is a match of the one pattern, or lies between the matches of all; with no pattern, it is a
/// character.
struct Tokenizer final : DynamicOp {
  std::string_view name() const override { return "Tokenizer"; }

  void infer_types(const Inference& node) const override {
    require_strings(node);
    node.output().type = DataType::string;
  }

  void infer_shapes(const Inference& node) const override { infer_listed_shape(node); }

  bool is_long_enough(std::string_view token) const {
    return fewest_characters == 1 ? !token.empty() : count_characters(token) >= fewest_characters;
  }

  /// A pattern can match single bytes, and a token must be whole characters.
  static std::optional<std::string_view> find(const Matcher& matcher, std::string_view text, size_t from) {
    const auto match = matcher.find(text, from);
    const auto is_inside = [&](const char* place) {
      return place != text.data() + text.size() && (*place & 0xC0) == 0x80;
    };
    require(
        !match || match->empty() || !(is_inside(match->data()) || is_inside(match->data() + match->size())),
        "the pattern matches a part of a character");
    return match;
  }

  void add_matches(const Matcher& matcher, std::string_view text, Tokens& tokens) const {
    for (size_t from = 0; from < text.size();) {
      const auto match = find(matcher, text, from);
      if (!match) return;
      from = match->data() - text.data();
      if (is_long_enough(*match)) {
        tokens.push_back(*match);
        from += match->size();
      } else if (from < text.size()) {
        from += first_character_bytes(text.substr(from));
      }
    }
  }

  /// An empty match separates the character after it.
  void add_gaps(const Matcher& matcher, std::string_view text, Tokens& tokens) const {
    for (size_t from = 0; from < text.size();) {
      const std::string_view match = find(matcher, text, from).value_or(text.substr(text.size()));
      const size_t start = match.data() - text.data();
      if (const std::string_view gap = text.substr(from, start - from); is_long_enough(gap))
        tokens.push_back(gap);
      if (start == text.size()) return;
      from = start + (match.empty() ? first_character_bytes(text.substr(start)) : match.size());
    }
  }

  void add_tokens(const std::deque<Matcher>& matchers, std::string_view text, Tokens& tokens) const {
    checkpoint(std::ssize(text) + 1);
    if (matchers.empty()) {
      for (; !text.empty(); text.remove_prefix(tokens.back().size()))
        tokens.push_back(text.substr(0, first_character_bytes(text)));
      return;
    }
    if (!separates) return add_matches(matchers[0], text, tokens);
    Tokens parts{text};
    for (const Matcher& matcher : matchers) {
      for (const std::string_view part : std::exchange(parts, {})) add_gaps(matcher, part, parts);
    }
    tokens.insert(tokens.end(), parts.begin(), parts.end());
  }

  void run(const DynamicArguments& node) const override {
    std::deque<Matcher> matchers;
    for (const auto& pattern : patterns) matchers.emplace_back(*pattern);
    Tokens tokens;
    std::vector<size_t> ends;
    for (const std::string_view text : node.input(0).values<std::string_view>()) {
      if (marks) tokens.emplace_back("\x02");
      add_tokens(matchers, text, tokens);
      if (marks) tokens.emplace_back("\x03");
      ends.push_back(tokens.size());
    }
    node.output() = padded_lists(node.input(0).shape(), tokens, ends, padding);
  }

  std::vector<std::shared_ptr<const RegularExpression>> patterns;
  bool separates = false, marks = false;
  size_t fewest_characters = 1;
  std::string padding;
};

OpPtr parse_tokenizer(Attributes& attributes) {
  Tokenizer op;
  op.marks = attributes.take_flag("mark");
  op.padding = attributes.take_required<std::string>("pad_value");
  require_utf8(op.padding, "attribute 'pad_value'");
  const auto fewest = attributes.take_required<int64_t>("mincharnum");
  require(fewest >= 1, "attribute 'mincharnum' is {}; expected 1 or more", fewest);
  op.fewest_characters = fewest;
  auto patterns = attributes.take_or<std::vector<std::string>>("separators", {});
  const auto token = attributes.take_or<std::string>("tokenexp", "");
  op.separates = !patterns.empty();
  require(op.separates == token.empty(), "it needs either 'separators' or 'tokenexp'");
  if (!op.separates) patterns = {token};
  if (patterns == std::vector<std::string>{""}) {
    require(fewest == 1, "attribute 'mincharnum' is {}, but each token is one character", fewest);
    patterns.clear();
  }
  for (std::string& pattern : patterns)
    op.patterns.push_back(std::make_shared<RegularExpression>(std::move(pattern), true));
  return make_op(std::move(op));
}

constexpr OpEntry tokenizer_entries[] = {{"Tokenizer", parse_tokenizer}};

}  // namespace

extern constinit const OpTable tokenizer_ops{tokenizer_entries, microsoft_domain};

}  // namespace plait
