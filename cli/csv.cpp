#include "csv.hpp"

#include <csv.h>

#include <memory>
#include <utility>

#include "text.hpp"

namespace plait::cli {
namespace {

/// Takes libcsv's calls, through which no exception may pass.
struct Collector {
  template <class Body>
  static void guarded(void* self, const Body& body) noexcept {
    auto& collector = *static_cast<Collector*>(self);
    try {
      body(collector);
    } catch (const std::bad_alloc&) {
      collector.is_out_of_memory = true;
    }
  }

  static void add_field(void* text, size_t size, void* self) {
    guarded(self,
            [&](Collector& it) { it.open.emplace_back(size > 0 ? static_cast<char*>(text) : "", size); });
  }

  static void end_line(int ending, void* self) {
    guarded(self, [&](Collector& it) {
      if (std::exchange(it.last_ending, ending) == '\r' && ending == '\n' && it.open.empty()) return;
      ++it.row;
      if (it.open.empty()) return;
      it.result.records.push_back(std::exchange(it.open, {}));
      it.result.rows.push_back(it.row);
    });
  }

  CsvRecords result;
  Record open;
  size_t row = 0;
  int last_ending = 0;
  bool is_out_of_memory = false;
};

}  // namespace

CsvRecords parse_csv(std::string_view bytes, char delimiter, size_t most) {
  expect(bytes.find('\0') == std::string_view::npos,
         "it is not UTF-8 text, but perhaps UTF-16; save it as \"CSV UTF-8\"");
  if (bytes.starts_with("\xEF\xBB\xBF")) bytes.remove_prefix(3);
  csv_parser parser{};
  csv_init(&parser, CSV_REPALL_NL);
  const std::unique_ptr<csv_parser, void (*)(csv_parser*)> owner(&parser, csv_free);
  csv_set_delim(&parser, delimiter);
  csv_set_space_func(&parser, [](unsigned char byte) { return byte == ' ' ? 1 : 0; });
  Collector collector;
  constexpr size_t piece = 4096;
  for (size_t at = 0; at < bytes.size() && collector.result.records.size() <= most; at += piece) {
    const std::string_view part = bytes.substr(at, piece);
    if (csv_parse(&parser, part.data(), part.size(), Collector::add_field, Collector::end_line, &collector) !=
        part.size())
      throw std::bad_alloc();
  }
  // A quote inside a field, as in 5" disk, is text, so strictness starts only now.
  if (most == SIZE_MAX) csv_set_opts(&parser, CSV_STRICT | CSV_STRICT_FINI);
  expect(csv_fini(&parser, Collector::add_field, Collector::end_line, &collector) == 0,
         "row {} opens a quote that never closes", collector.row + 1);
  if (collector.is_out_of_memory) throw std::bad_alloc();
  if (collector.result.records.size() > most) collector.result.records.resize(most);
  return std::move(collector.result);
}

std::string as_csv_text(std::string_view text) {
  const size_t first = text.find_first_not_of(' ');
  const bool is_formula = first != std::string_view::npos &&
                          std::string_view("=+-@\t\r\n").find(text[first]) != std::string_view::npos;
  const std::string field = (is_formula ? "'" : "") + std::string(text);
  std::string quoted(csv_write(nullptr, 0, field.data(), field.size()), '\0');
  csv_write(quoted.data(), quoted.size(), field.data(), field.size());
  return quoted;
}

}  // namespace plait::cli
