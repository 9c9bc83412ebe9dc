// The operators that turn categories, maps and tokens into numbers, or back. Each is a lookup and a few
// moves.
#include <array>
#include <numeric>

#include "graph/constants.hpp"
#include "onnx/composites/composites.hpp"
#include "onnx/composites/ml/scores.hpp"
#include "ops/math/cast.hpp"
#include "ops/ml/lookup.hpp"
#include "ops/ml/maps.hpp"
#include "ops/ml/ngrams.hpp"
#include "ops/text/on_strings.hpp"

namespace plait::onnx {
namespace {

using Numbers = std::vector<int64_t>;
using Strings = std::vector<std::string>;

/// The value of each element's key, or `fallback`.
Value* translated(const NodeBuilder& node, const Tensor& keys, const Tensor& values, const Tensor& fallback) {
  node.require_arity(1, 1, 1);
  node.require_no_attributes();
  require(keys.size() == values.size(), "it has {} keys and {} values", keys.size(), values.size());
  require(fallback.type() == values.type() && fallback.size() == 1,
          "the default must be one value of type {}", values.type());
  Tensor table(values.type(), {static_cast<int64_t>(values.size()) + 1});
  copy_into(table, 0, 0, table.shape()[0] - 1, values);
  copy_into(table, 0, table.shape()[0] - 1, 1, fallback);
  return node.add("Gather", {node.graph.add_constant(with_own_text(std::move(table))),
                             node.add(make_lookup(keys), node.inputs)});
}

/// Takes the defaults of all types, and gives that of one.
Tensor take_default(Attributes& attributes, DataType type) {
  const Tensor integer = scalar_tensor(attributes.take_or<int64_t>("default_int64", -1));
  const Tensor real = scalar_tensor(attributes.take_or("default_float", -0.0F));
  Tensor text = string_list({attributes.take_or<std::string>("default_string", "_Unused")});
  if (auto tensor = attributes.take<Tensor>("default_tensor")) return *tensor;
  if (type == DataType::string) return text;
  Tensor result(type, {1});
  Cast(type).compute({std::array{view_of(is_floating(type) ? real : integer)}, std::array{view_of(result)}});
  return result;
}

/// From strings to their integers, or the reverse, as the input's type says.
Value* either_way(NodeBuilder& node, const Strings& names, const Numbers& numbers) {
  Tensor keys = string_list(names), values = list_tensor(numbers);
  if (node.input(0)->fact.type != DataType::string) std::swap(keys, values);
  return translated(node, keys, values, take_default(node.attributes, values.type()));
}

Values category_mapper(NodeBuilder& node) {
  return {either_way(node, node.attributes.take_required<Strings>("cats_strings"),
                     node.attributes.take_required<Numbers>("cats_int64s"))};
}

/// The one attribute that starts with `prefix`.
Tensor take_any_list(Attributes& attributes, const std::string& prefix) {
  if (auto tensor = attributes.take<Tensor>(prefix + "tensor")) return *tensor;
  if (const auto list = attributes.take<Numbers>(prefix + "int64s")) return list_tensor(*list);
  if (const auto list = attributes.take<Reals>(prefix + "floats")) return list_tensor(*list);
  return string_list(attributes.take_required<Strings>(prefix + "strings"));
}

Values label_encoder(NodeBuilder& node) {
  if (node.source.opset < 2) {
    const auto names = node.attributes.take_or<Strings>("classes_strings", {});
    Numbers positions(names.size());
    std::iota(positions.begin(), positions.end(), 0);
    return {either_way(node, names, positions)};
  }
  const Tensor keys = take_any_list(node.attributes, "keys_"),
               values = take_any_list(node.attributes, "values_");
  return {translated(node, keys, values, take_default(node.attributes, values.type()))};
}

Values one_hot_encoder(NodeBuilder& node) {
  node.require_arity(1, 1, 1);
  const Tensor categories = take_labels(node.attributes, "cats_int64s", "cats_strings");
  const Unknown unknown = node.attributes.take_flag("zeros", true) ? Unknown::count_of_keys : Unknown::error;
  node.require_no_attributes();
  const FormulaBuilder make(node);
  Value* const x =
      is_floating(node.input(0)->fact.type) ? make.cast(node.input(0), DataType::int64) : node.input(0);
  Value* const positions =
      make.unsqueeze(make.cast(make(make_lookup(categories, unknown), {x}), DataType::int32), {-1});
  Value* const all = make.cast(make.range(make.size(categories.shape()[0])), DataType::int32);
  return {make.cast(make("Equal", {positions, all}), DataType::float32)};
}

Value* converted(const NodeBuilder& node, Value* x, DataType type) {
  const bool has_text = x->fact.type == DataType::string || type == DataType::string;
  return has_text ? node.add(make_string_cast(type), {x}) : FormulaBuilder(node).cast(x, type);
}

/// One row of `width`, which holds `filler` but where the values go. The position `width` is for those to
/// drop.
Value* spread_row(const NodeBuilder& node, Value* positions, Value* values, int64_t width, Value* filler) {
  const FormulaBuilder make(node);
  Value* const row =
      make("ScatterElements", {make("Expand", {filler, make.size(width + 1)}), positions, values});
  return make.unsqueeze(make.slice(row, 0, make.size(0), make.size(width)), {0});
}

Values dict_vectorizer(NodeBuilder& node) {
  node.require_arity(1, 1, 1);
  const Tensor vocabulary = take_labels(node.attributes, "int64_vocabulary", "string_vocabulary");
  node.require_no_attributes();
  const Values entries = node.add_node(make_map_entries(), node.inputs, 2);
  const DataType type = entries[1]->fact.type;
  Value* const filler =
      type == DataType::string ? node.graph.add_constant(string_list({""})) : node.scalar(0, type);
  return {spread_row(node, node.add(make_lookup(vocabulary), {entries[0]}), entries[1], vocabulary.shape()[0],
                     filler)};
}

Values cast_map(NodeBuilder& node) {
  node.require_arity(1, 1, 1);
  constexpr DataType targets[] = {DataType::float32, DataType::string, DataType::int64};
  const DataType type =
      targets[node.attributes.take_choice<size_t>("cast_to", {"TO_FLOAT", "TO_STRING", "TO_INT64"})];
  const bool is_sparse = node.attributes.take_choice<int>("map_form", {"DENSE", "SPARSE"}) == 1;
  const auto width = node.attributes.take_or<int64_t>("max_map", 1);
  node.require_no_attributes();
  require(node.input(0)->fact.kind == ValueKind::integer_map,
          "input 0 is {}; expected a map with integer keys", node.input(0)->fact);
  const FormulaBuilder make(node);
  const Values entries = node.add_node(make_map_entries(), node.inputs, 2);
  Value* const values = converted(node, entries[1], type);
  if (!is_sparse) return {make.unsqueeze(values, {0})};
  require(width >= 1 && width < INT32_MAX, "attribute 'max_map' is {}; expected 1 to {}", width,
          INT32_MAX - 1);
  Value *const keys = entries[0], *const end = make.size(width);
  Value* const positions = make("Where", {make("Less", {keys, make.size(0)}), end, make("Min", {keys, end})});
  return {spread_row(node, positions, values, width, converted(node, make.number(0), type))};
}

Values zip_map(NodeBuilder& node) {
  node.require_arity(1, 1, 1);
  Tensor labels = take_labels(node.attributes, "classlabels_int64s", "classlabels_strings");
  node.require_no_attributes();
  return {node.add(make_zip_map(std::move(labels)), node.inputs)};
}

Values tf_idf(NodeBuilder& node) {
  node.require_arity(1, 1, 1);
  Attributes& attributes = node.attributes;
  const auto op = std::make_shared<CountNgrams>();
  const Tensor pool = take_labels(attributes, "pool_int64s", "pool_strings");
  op->shortest = take_count(attributes, "min_gram_length");
  op->longest = take_count(attributes, "max_gram_length");
  op->most_skipped = attributes.take_required<int64_t>("max_skip_count");
  require(op->longest >= op->shortest && op->most_skipped >= 0,
          "it cannot take n-grams of {} to {} tokens with {} skipped", op->shortest, op->longest,
          op->most_skipped);
  enum class Mode { counts, weights, both };
  const auto mode = attributes.take_choice<Mode>("mode", {"TF", "IDF", "TFIDF"});
  op->counts = mode != Mode::weights;
  auto starts = attributes.take_required<Numbers>("ngram_counts");
  const auto columns = attributes.take_required<Numbers>("ngram_indexes");
  const auto weights = attributes.take_or<Reals>("weights", {});
  node.require_no_attributes();
  require(weights.empty() || weights.size() == columns.size(), "it has {} weights for {} n-grams",
          weights.size(), columns.size());

  // A token's number is its last position in the pool.
  const OpPtr lookup = make_lookup(pool);
  const Tensor numbers(DataType::int64, pool.shape());
  lookup->compute({std::array{view_of(pool)}, std::array{view_of(numbers)}});
  starts.push_back(pool.shape()[0]);
  size_t next = 0;
  for (int64_t length = 1; length < std::ssize(starts); ++length) {
    const int64_t first = starts[length - 1], last = starts[length];
    require(first >= 0 && first <= last && last <= starts.back() && (last - first) % length == 0,
            "the n-grams of length {} cannot lie from {} to {} in a pool of {}", length, first, last,
            pool.size());
    for (int64_t at = first; at < last; at += length, ++next) {
      require(next < columns.size() && columns[next] >= 0 && columns[next] < INT32_MAX,
              "n-gram {} has no valid entry in 'ngram_indexes'", next);
      op->add(numbers.values<int64_t>().subspan(at, length), columns[next],
              mode == Mode::counts || weights.empty() ? 1 : weights[next]);
    }
  }
  for (const int64_t column : columns)
    op->width = std::max(op->width, std::min<int64_t>(column, INT32_MAX) + 1);
  return {node.add(op, {node.add(lookup, node.inputs)})};
}

constexpr Composite encoder_entries[] = {
    {"CastMap", cast_map},           {"CategoryMapper", category_mapper}, {"DictVectorizer", dict_vectorizer},
    {"LabelEncoder", label_encoder}, {"OneHotEncoder", one_hot_encoder},  {"ZipMap", zip_map},
};

constexpr Composite ngram_entries[] = {{"TfIdfVectorizer", tf_idf}};

}  // namespace

extern constinit const CompositeTable encoder_composites{encoder_entries, ml_domain};
extern constinit const CompositeTable ngram_composites{ngram_entries};

}  // namespace plait::onnx
