#include "api/convert_input.hpp"

#include <cmath>
#include <utility>

#include "ops/support/elements.hpp"

namespace plait::detail {
namespace {

/// A float may be rounded, but not to one of the few values of a narrow type.
template <class Wide, class Result>
bool is_kept(Wide value, Result result, DataType to) {
  if constexpr (std::is_integral_v<Wide> && std::is_integral_v<Result>) {
    return std::cmp_equal(value, result);
  } else {
    if (is_narrow(to))
      return static_cast<double>(value) == static_cast<double>(result) ||
             (std::isnan(value) && std::isnan(result));
    return std::isfinite(result) || !std::isfinite(value);
  }
}

template <class Wide, class Result>
void convert_elements(const TensorView& from, const TensorView& to, const std::string& name) {
  WideBlock<Wide> values;
  WideBlock<Result> results;
  const Line all = all_of(from);
  for (int64_t first = 0; first < all.count; first += block_size) {
    const Line part = all.block(first);
    load(from, part, values.data());
    store(to, part, values.data());
    load(to, part, results.data());
    for (int64_t i = 0; i < part.count; ++i) {
      require<InputError>(is_kept(values[i], results[i], to.type),
                          "input '{}' has type {}, and its value {} does not fit the model's {}", name,
                          from.type, values[i], to.type);
    }
  }
}

}  // namespace

Tensor convert_input(const Tensor& given, const TensorInfo& wanted) {
  const DataType from = given.type(), to = wanted.dtype;
  const auto is_real = [](DataType type) { return is_floating(type) || is_narrow_float(type); };
  const auto is_number = [](DataType type) { return type != DataType::boolean && type != DataType::string; };
  require<InputError>(is_real(from) == is_real(to) && is_number(from) && is_number(to),
                      "input '{}' has type {}, but the model takes {}", wanted.name, from, to);
  if (given.is_sequence()) {
    std::vector<Tensor> items;
    items.reserve(given.items().size());
    for (const Tensor& item : given.items()) items.push_back(convert_input(item, wanted));
    return Tensor::sequence(to, std::move(items));
  }
  Tensor result(to, given.shape());
  with_wide_type(from, [&]<class Wide>(Wide) {
    with_wide_type(to, [&]<class Result>(Result) {
      convert_elements<Wide, Result>(view_of(given), view_of(result), wanted.name);
    });
  });
  return given.keys() ? Tensor::map(aligned(given.keys()), result) : result;
}

}  // namespace plait::detail
