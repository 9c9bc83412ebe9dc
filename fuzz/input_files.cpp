// Gives any bytes to each of the command line's own readers. They may throw plait::Error, and nothing else.
#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "array_files.hpp"
#include "classes.hpp"
#include "fuzzer.hpp"
#include "table_feeds.hpp"
#include "text.hpp"

namespace plait::cli {
namespace {

template <class Body>
void attempt(const Body& body) {
  try {
    body();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a refusal is a right answer
  }
}

/// An array that was read must survive being written and read again.
void use(const Tensor& array) {
  const Tensor again = parse_npy(to_npy(array));
  if (!std::ranges::equal(again.shape(), array.shape())) std::abort();
  if (array.type() == DataType::string) return;
  if (again.type() == array.type() && std::memcmp(again.data(), array.data(), array.bytes()) != 0)
    std::abort();
  attempt([&] { convert(array, is_floating(array.type()) ? DataType::float16 : DataType::int32); });
}

void read_as_everything(std::string_view bytes) {
  attempt([&] { use(parse_npy(bytes)); });
  attempt([&] { use(parse_pb(bytes).tensor); });
  attempt([&] { parse_labels(bytes); });
  const TensorInfo matrix[] = {{"x", DataType::float32, std::vector<Dimension>{{}, 2}}};
  const TensorInfo named[] = {{"a", DataType::string}, {"b", DataType::int8}};
  attempt([&] { read_table(bytes, matrix, {}); });
  attempt([&] { read_table(bytes, named, {}); });
  attempt([&] { parse_shape(bytes, "--shape"); });
  if (bytes.starts_with("PK")) attempt([&] { parse_npz(bytes); });
}

}  // namespace
}  // namespace plait::cli

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  plait::cli::read_as_everything({reinterpret_cast<const char*>(data), size});
  return 0;
}
