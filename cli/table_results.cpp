#include "table_results.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "csv.hpp"
#include "elements.hpp"
#include "output_file.hpp"
#include "text.hpp"

namespace plait::cli {
namespace {

/// NaN is an empty cell. A spreadsheet would take -inf for a formula.
std::string as_cell(const Tensor& tensor, size_t index) {
  const std::string text = element_text(tensor, index);
  if (tensor.type() == DataType::string || text == "-inf") return as_csv_text(text);
  return text.ends_with("nan") ? "" : text;
}

}  // namespace

void ResultTable::add(const Outputs& outputs, size_t rows) {
  std::vector<std::string> cells;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Tensor &output = outputs[i], keys = output.keys();
    const auto shape = output.shape();
    expect(output && !output.is_sequence() &&
               (rows == 1 || (!shape.empty() && shape[0] == static_cast<int64_t>(rows))),
           "the output '{}' has no row for each of the table's {}; save it with --output FILE.npz",
           outputs.name(i), rows);
    for (size_t column = 0, count = output.size() / rows; column < count; ++column) {
      const std::string suffix = keys        ? "_" + element_text(keys, column)
                                 : count > 1 ? fmt::format("_{}", column)
                                             : "";
      cells.push_back(as_csv_text(outputs.name(i) + suffix));
    }
  }
  const std::string header = join(cells, ",") + '\n';
  if (header_.empty()) text_ = header_ = header;
  expect(header == header_, "the outputs' sizes differ from row to row");
  for (size_t row = 0; row < rows; ++row) {
    cells.clear();
    for (size_t i = 0; i < outputs.size(); ++i) {
      const size_t count = outputs[i].size() / rows;
      for (size_t column = 0; column < count; ++column)
        cells.push_back(as_cell(outputs[i], row * count + column));
    }
    const std::string line = join(cells, ",");
    // Readers skip a blank line.
    text_ += (line.empty() ? "\"\"" : line) + '\n';
  }
}

void ResultTable::write(const std::filesystem::path& path) const {
  // Without the mark, Excel reads UTF-8 as Latin-1.
  const bool needs_mark = std::ranges::any_of(text_, [](char byte) { return (byte & 0x80) != 0; });
  replace_file(path, needs_mark ? "\xEF\xBB\xBF" + text_ : text_);
}

}  // namespace plait::cli
