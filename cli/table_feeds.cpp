#include "table_feeds.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <numeric>
#include <optional>

#include "csv.hpp"
#include "text.hpp"

namespace plait::cli {
namespace {

/// Titles and notes may stand above the header.
constexpr size_t most_leading_records = 20;

std::string folded(std::string text) {
  std::ranges::transform(text, text.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return text;
}

bool is_missing(const std::string& cell) {
  constexpr std::string_view marks[] = {"", "na", "n/a", "#n/a", "nan", "null", "none", "<na>"};
  return cell.size() <= 4 && std::ranges::count(marks, folded(cell)) > 0;
}

template <class T>
std::optional<T> parse_whole(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

std::optional<Number> parse_cell(std::string cell, bool has_decimal_comma) {
  if (const auto integer = parse_whole<int64_t>(cell)) return *integer;
  if (has_decimal_comma) {
    if (cell.find('.') != std::string::npos) return std::nullopt;
    std::ranges::replace(cell, ',', '.');
  }
  if (const auto real = parse_whole<double>(cell)) return *real;
  cell = folded(cell);
  return cell == "true" || cell == "false" ? std::optional<Number>(cell == "true") : std::nullopt;
}

bool could_be_number(const std::string& cell) {
  return is_missing(cell) || parse_cell(cell, false) || parse_cell(cell, true);
}

/// Where the wanted columns lie.
struct Layout {
  char delimiter;
  size_t first_record, width;
  std::vector<size_t> columns;
};

/// A name in another case counts only if none is exact.
std::optional<size_t> find_column(const Record& header, const std::string& name) {
  for (const bool is_exact : {true, false}) {
    const auto matches = [&](const std::string& cell) {
      return is_exact ? cell == name : folded(cell) == folded(name);
    };
    const auto found = std::ranges::find_if(header, matches);
    if (found == header.end()) continue;
    expect(std::ranges::count_if(header, matches) == 1, "it has several columns named '{}'", name);
    return found - header.begin();
  }
  return std::nullopt;
}

/// Calls `visit(delimiter, index, record)` for the leading records under each delimiter.
template <class Visit>
void for_possible_headers(std::string_view bytes, const Visit& visit) {
  for (const char delimiter : {',', ';', '\t', '|'}) {
    const std::vector<Record> records = parse_csv(bytes, delimiter, most_leading_records).records;
    for (size_t index = 0; index < records.size(); ++index) visit(delimiter, index, records[index]);
  }
}

/// The first record that has the most of the names. `absent` gets the others.
Layout find_named(std::string_view bytes, const std::vector<std::string>& names,
                  std::vector<std::string>& absent) {
  Layout best{};
  absent = names;
  for_possible_headers(bytes, [&](char delimiter, size_t index, const Record& header) {
    Layout layout{delimiter, index + 1, header.size()};
    std::vector<std::string> lacking;
    for (const std::string& name : names) {
      const auto column = find_column(header, name);
      column ? layout.columns.push_back(*column) : lacking.push_back(name);
    }
    if (std::pair(lacking.size(), layout.first_record) < std::pair(absent.size(), best.first_record))
      std::tie(best, absent) = std::tie(layout, lacking);
  });
  return best;
}

/// The first record of so many numbers or names, perhaps after the unnamed index that pandas and R write.
std::optional<Layout> find_all_columns(std::string_view bytes, size_t count) {
  std::optional<Layout> best;
  size_t best_index = SIZE_MAX;
  bool counts_up = false;
  for_possible_headers(bytes, [&](char delimiter, size_t index, const Record& record) {
    const size_t skipped = record.size() == count + 1 && record[0].empty() ? 1 : 0;
    const auto filled = static_cast<size_t>(
        std::ranges::count_if(record, [](const std::string& cell) { return !cell.empty(); }));
    const bool has_names = skipped == 1 || !std::ranges::all_of(record, could_be_number);
    // A spreadsheet fills a title's row up with empty cells.
    if (record.size() != count + skipped || index >= best_index || filled == 0 ||
        (has_names && filled < count))
      return;
    best = {delimiter, index + (has_names ? 1 : 0), record.size(), std::vector<size_t>(count)};
    std::iota(best->columns.begin(), best->columns.end(), skipped);
    best_index = index;
    counts_up = !has_names && count > 1 &&
                std::ranges::equal(record, best->columns, {}, {}, [](size_t i) { return std::to_string(i); });
  });
  expect(
      !counts_up,
      "its first row, 0 to {}, could be a header or values; name the columns with --columns, or add a header",
      count - 1);
  return best;
}

/// A decimal comma needs another delimiter. Beside tabs, 1,234 alone could also be a thousand and more.
bool has_decimal_commas(std::span<const Record> records, std::span<const size_t> columns, char delimiter) {
  const std::string* doubtful = nullptr;
  for (const Record& record : delimiter != ',' ? records : std::span<const Record>()) {
    for (const size_t column : columns) {
      const std::string& cell = record[column];
      const size_t comma = cell.find(',');
      if (comma == std::string::npos) continue;
      if (delimiter == ';' || cell.size() - comma != 4 || cell.starts_with("0,")) return true;
      doubtful = &cell;
    }
  }
  if (doubtful != nullptr)
    throw InputError(fmt::format(
        "in '{}', the comma could mark decimals or thousands; save the file with decimal points", *doubtful));
  return false;
}

class Table {
 public:
  Table(std::string_view bytes, Layout layout)
      : layout_(std::move(layout)), all_(parse_csv(bytes, layout_.delimiter)) {
    const auto is_empty = [](const std::string& cell) { return cell.empty(); };
    std::vector<Record>& records = all_.records;
    size_t dropped = 0;
    for (; layout_.width > 1 && records.size() > layout_.first_record &&
           std::ranges::all_of(records.back(), is_empty);
         ++dropped)
      records.pop_back();
    if (dropped > 0) fmt::print(stderr, "plait: the last {} rows are empty, and are left out\n", dropped);
    expect(records.size() > layout_.first_record, "it has no rows of values");
    for (size_t i = layout_.first_record; i < records.size(); ++i) {
      const Record& record = records[i];
      expect(record.size() >= layout_.width &&
                 std::ranges::all_of(std::span(record).subspan(layout_.width), is_empty),
             "row {} has {} fields; expected {}", all_.rows[i], record.size(), layout_.width);
    }
  }

  /// `count` of the wanted columns from `first` on.
  Tensor read(const TensorInfo& input, size_t first, size_t count) const {
    const auto records = std::span(all_.records).subspan(layout_.first_record);
    const auto columns = std::span(layout_.columns).subspan(first, count);
    std::vector<int64_t> shape{std::ssize(records), std::ssize(columns)};
    if (input.shape && input.shape->size() == 1 && count == 1) shape.pop_back();
    const Tensor tensor(input.dtype, shape);
    const bool is_text = input.dtype == DataType::string,
               by_comma = !is_text && has_decimal_commas(records, columns, layout_.delimiter);
    for (size_t i = 0; i < tensor.size(); ++i) {
      const std::string& cell = records[i / count][columns[i % count]];
      if (is_text) {
        tensor.values<std::string_view>()[i] = cell;
        continue;
      }
      try {
        const auto value = is_missing(cell) ? std::optional<Number>(NAN) : parse_cell(cell, by_comma);
        expect(value.has_value(), "'{:.40}' is not a number{}", cell,
               by_comma ? " with a decimal comma, like the others" : "");
        expect(is_floating(input.dtype) || *value == std::trunc(*value), "'{:.40}' is not an integer", cell);
        set_element(tensor, i, *value);
      } catch (const InputError& error) {
        throw InputError(fmt::format("row {}, column {}: {}", all_.rows[layout_.first_record + i / count],
                                     columns[i % count] + 1, error.what()));
      }
    }
    return is_text ? tensor.clone() : tensor;
  }

 private:
  Layout layout_;
  CsvRecords all_;
};

/// 0 if the model leaves it open.
size_t width_of(const TensorInfo& input) {
  const size_t rank = input.shape ? input.shape->size() : 2;
  expect((rank == 1 || rank == 2) && !input.sequence && input.key_type == DataType::undefined,
         "a table cannot feed the input '{}', which is {}", input.name, to_string(input));
  const auto* width = input.shape && rank == 2 ? std::get_if<int64_t>(&input.shape->back()) : nullptr;
  return rank == 1 ? 1 : width != nullptr ? *width : 0;
}

}  // namespace

std::vector<NamedTensor> read_table(std::string_view bytes, std::span<const TensorInfo> inputs,
                                    const std::vector<std::string>& columns) {
  expect(!inputs.empty(), "the model has no input left for it");
  std::vector<std::string> names = columns, absent;
  std::vector<size_t> widths;
  for (const TensorInfo& input : inputs) {
    widths.push_back(columns.empty()                              ? 1
                     : inputs.size() == 1 && width_of(input) == 0 ? columns.size()
                                                                  : std::max<size_t>(width_of(input), 1));
    if (columns.empty()) names.push_back(input.name);
    expect(!columns.empty() || inputs.size() == 1 || width_of(input) <= 1,
           "the input '{}' takes {} columns; list all inputs' columns with --columns", input.name,
           width_of(input));
  }
  const size_t total = std::reduce(widths.begin(), widths.end()), width = width_of(inputs[0]);
  expect<UsageError>(total == names.size(), "--columns names {}, but the model takes {}", names.size(),
                     total);

  Layout layout = find_named(bytes, names, absent);
  const bool takes_all = columns.empty() && inputs.size() == 1 &&
                         (width > 1 || (width == 1 && !absent.empty())) &&
                         inputs[0].dtype != DataType::string;
  if (takes_all) {
    const auto all = find_all_columns(bytes, width);
    expect(
        all.has_value(),
        "the input '{}' takes {} columns, and the file has another number; name them in order with --columns",
        inputs[0].name, width);
    layout = *all;
    widths = {width};
  } else {
    expect(absent.empty(), "it has no column named '{}'{}", join(absent, "', '"),
           columns.empty() ? "; --columns names others" : "");
  }
  const Table table(bytes, std::move(layout));
  std::vector<NamedTensor> feeds;
  for (size_t i = 0, first = 0; i < inputs.size(); first += widths[i++])
    feeds.push_back({inputs[i].name, table.read(inputs[i], first, widths[i])});
  return feeds;
}

}  // namespace plait::cli
