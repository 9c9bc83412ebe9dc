// Tables of text in CSV files.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace plait::cli {

using Record = std::vector<std::string>;

struct CsvRecords {
  std::vector<Record> records;  ///< without the blank lines
  std::vector<size_t> rows;     ///< of each, from 1, as a spreadsheet counts them
};

/// The first so many records, without a byte order mark or the spaces around fields that have no quotes.
/// Throws InputError for UTF-16, and if the whole file is read and ends inside quotes.
CsvRecords parse_csv(std::string_view bytes, char delimiter, size_t most = SIZE_MAX);

/// In quotes, and after an apostrophe if a spreadsheet would take it for a formula.
std::string as_csv_text(std::string_view text);

}  // namespace plait::cli
