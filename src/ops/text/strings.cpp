// The operators of the default domain that take strings apart, join them, or test them.
#include <unordered_set>

#include "base/checkpoint.hpp"
#include "ops/families.hpp"
#include "ops/support/rules.hpp"
#include "ops/support/walk.hpp"
#include "ops/text/on_strings.hpp"
#include "ops/text/regular_expression.hpp"
#include "ops/text/unicode.hpp"

namespace plait {
namespace {

struct StringConcat final : DynamicOp {
  std::string_view name() const override { return "StringConcat"; }

  void infer_types(const Inference& node) const override {
    require_strings(node);
    node.output().type = DataType::string;
  }

  void infer_shapes(const Inference& node) const override {
    if (node.input(0).ranked && node.input(1).ranked)
      node.output().set_shape(broadcast(node.input(0).shape, node.input(1).shape));
  }

  void run(const DynamicArguments& node) const override {
    const TensorView a = view_of(node.input(0)), b = view_of(node.input(1));
    const Shape shape =
        Fact{.ranked = true, .shape = broadcast(to_dims(a.shape), to_dims(b.shape))}.concrete_shape().value();
    // Too many elements are refused before any text is gathered.
    if (Tensor(DataType::string, shape).size() == 0) {
      node.output() = Tensor(DataType::string, shape);
      return;
    }
    StringList list;
    Walk(shape, {stretched(a.shape, shape), stretched(b.shape, shape)})
        .for_each_element([&](int64_t, const Walk::Offsets& at) {
          list.text().append(a.as<std::string_view>()[at[0]]).append(b.as<std::string_view>()[at[1]]);
          list.end_element();
        });
    node.output() = list.to_tensor(shape);
  }
};

/// Outputs: the parts, and how many each string has.
struct StringSplit final : DynamicOp {
  std::string_view name() const override { return "StringSplit"; }

  void infer_types(const Inference& node) const override {
    require_strings(node);
    for (Fact& output : node.outputs) output.type = DataType::int64;
    node.output().type = DataType::string;
  }

  void infer_shapes(const Inference& node) const override {
    infer_listed_shape(node);
    if (node.outputs.size() > 1 && node.input(0).ranked) node.output(1).set_shape(node.input(0).shape);
  }

  /// The bytes at the start of the text that are all spaces, or that have none.
  static size_t run_of(std::string_view text, bool spaces) {
    size_t at = 0;
    while (at < text.size()) {
      const bool is_printable_ascii = text[at] >= ' ' && text[at] <= '~';
      if ((is_printable_ascii ? text[at] == ' ' : starts_with_space(text.substr(at))) != spaces) break;
      at += is_printable_ascii ? 1 : first_character_bytes(text.substr(at));
    }
    return at;
  }

  void split(std::string_view text, std::vector<std::string_view>& parts) const {
    checkpoint(std::ssize(text) + 1);
    for (int64_t splits = 0;; ++splits) {
      if (delimiter.empty()) text.remove_prefix(run_of(text, true));
      if (delimiter.empty() && text.empty()) return;
      const size_t end = splits == most_splits ? std::string_view::npos
                         : delimiter.empty()   ? run_of(text, false)
                                               : text.find(delimiter);
      parts.push_back(text.substr(0, end));
      if (end == std::string_view::npos) return;
      text.remove_prefix(end + delimiter.size());
    }
  }

  void run(const DynamicArguments& node) const override {
    std::vector<std::string_view> parts;
    std::vector<size_t> ends;
    const Tensor counts(DataType::int64, node.input(0).shape());
    for (const std::string_view text : node.input(0).values<std::string_view>()) {
      const int64_t before = std::ssize(parts);
      split(text, parts);
      counts.values<int64_t>()[ends.size()] = std::ssize(parts) - before;
      ends.push_back(parts.size());
    }
    node.output() = padded_lists(node.input(0).shape(), parts, ends, "");
    if (node.wants(1)) node.output(1) = counts;
  }

  std::string delimiter;     ///< empty for runs of spaces
  int64_t most_splits = -1;  ///< negative for no limit
};

struct StringNormalizer final : DynamicOp {
  std::string_view name() const override { return "StringNormalizer"; }

  void infer_types(const Inference& node) const override {
    require_strings(node);
    node.output().type = DataType::string;
  }

  static void require_one_row(const Dims& shape) {
    require(shape.size() == 1 || (shape.size() == 2 && may_equal(shape[0], 1)),
            "the input has shape {}; expected [C] or [1, C]", shape);
  }

  void infer_shapes(const Inference& node) const override {
    if (!node.input(0).ranked) return;
    Dims shape = node.input(0).shape;
    require_one_row(shape);
    shape.back() = Dim::unknown();
    node.output().set_shape(shape);
  }

  std::string compared_form(std::string_view text) const {
    std::string form;
    append_in_case(text, is_case_sensitive ? LetterCase::unchanged : LetterCase::lower, form);
    return form;
  }

  void run(const DynamicArguments& node) const override {
    Shape shape = node.input(0).shape();
    require_one_row(to_dims(shape));
    StringList list;
    for (const std::string_view text : node.input(0).values<std::string_view>()) {
      if (!stop_words.empty() && stop_words.contains(compared_form(text))) continue;
      append_in_case(text, wanted, list.text());
      list.end_element();
    }
    if (list.size() == 0) list.end_element();
    shape.back() = static_cast<int64_t>(list.size());
    node.output() = list.to_tensor(shape);
  }

  LetterCase wanted = LetterCase::unchanged;
  bool is_case_sensitive = false;
  std::unordered_set<std::string> stop_words;
};

struct RegexFullMatch final : DynamicOp {
  std::string_view name() const override { return "RegexFullMatch"; }

  void infer_types(const Inference& node) const override {
    require_strings(node);
    node.output().type = DataType::boolean;
  }

  void infer_shapes(const Inference& node) const override {
    if (node.input(0).ranked) node.output().set_shape(node.input(0).shape);
  }

  void run(const DynamicArguments& node) const override {
    const RegularExpression::Matcher matcher(*pattern);
    node.output() = Tensor(DataType::boolean, node.input(0).shape());
    std::ranges::transform(node.input(0).values<std::string_view>(), node.output().values<bool>().begin(),
                           [&](std::string_view text) { return matcher.matches_all(text); });
  }

  std::shared_ptr<const RegularExpression> pattern;
};

OpPtr parse_string_split(Attributes& attributes) {
  StringSplit op;
  op.delimiter = attributes.take_or<std::string>("delimiter", "");
  require_utf8(op.delimiter, "attribute 'delimiter'");
  op.most_splits = attributes.take_or("maxsplit", op.most_splits);
  return make_op(std::move(op));
}

OpPtr parse_string_normalizer(Attributes& attributes) {
  StringNormalizer op;
  op.wanted = attributes.take_choice<LetterCase>("case_change_action", {"NONE", "LOWER", "UPPER"});
  op.is_case_sensitive = attributes.take_flag("is_case_sensitive");
  attributes.take<std::string>("locale");
  for (const std::string& word : attributes.take_or<std::vector<std::string>>("stopwords", {})) {
    require_utf8(word, "a stop word");
    op.stop_words.insert(op.compared_form(word));
  }
  return make_op(std::move(op));
}

OpPtr parse_full_match(Attributes& attributes) {
  RegexFullMatch op;
  op.pattern = std::make_shared<RegularExpression>(attributes.take_or<std::string>("pattern", ""));
  return make_op(std::move(op));
}

constexpr OpEntry string_entries[] = {
    {"RegexFullMatch", parse_full_match},
    {"StringConcat", plain<StringConcat>, 2, 2},
    {"StringNormalizer", parse_string_normalizer},
    {"StringSplit", parse_string_split, 1, 1, 2},
};

}  // namespace

extern constinit const OpTable string_ops{string_entries};

}  // namespace plait
