// Cast between numbers and their text.
#include <charconv>
#include <cmath>

#include "ops/families.hpp"
#include "ops/support/elements.hpp"
#include "ops/support/rules.hpp"
#include "ops/text/on_strings.hpp"

namespace plait {
namespace {

/// A float has 8 significant digits, as in onnxruntime.
template <class Wide>
void append_number(Wide value, std::string& out) {
  if constexpr (std::is_integral_v<Wide>) {
    out += std::to_string(value);
  } else {
    out += std::isnan(value)      ? "NaN"
           : std::isfinite(value) ? fmt::format("{:.8g}", value)
           : value > 0            ? "INF"
                                  : "-INF";
  }
}

/// None unless the whole text, but for spaces around it and a plus sign, is a number that T can hold.
template <class T>
std::optional<T> parse_number(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
  text = text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

struct StringCast final : DynamicOp {
  explicit StringCast(DataType type) : to(type) {}

  std::string_view name() const override { return "Cast"; }

  void infer_types(const Inference& node) const override {
    require_tensors(node, 0);
    node.output().type = to;
  }

  void infer_shapes(const Inference& node) const override {
    if (node.input(0).ranked) node.output().set_shape(node.input(0).shape);
  }

  void run(const DynamicArguments& node) const override {
    const Tensor& x = node.input(0);
    node.output() = x.type() == to ? x : to == DataType::string ? to_text(view_of(x)) : from_text(x);
  }

  static Tensor to_text(const TensorView& x) {
    StringList list;
    with_wide_type(x.type, [&]<class Wide>(Wide) {
      for_each_value<Wide>(x, all_of(x), [&](Wide value) {
        append_number(value, list.text());
        list.end_element();
      });
    });
    return list.to_tensor(x.shape);
  }

  Tensor from_text(const Tensor& x) const {
    Tensor result(to, x.shape());
    const TensorView y = view_of(result);
    with_wide_type(to, [&]<class Wide>(Wide) {
      int64_t next = 0;
      for (const std::string_view text : x.values<std::string_view>()) {
        if (const auto exact = parse_number<Wide>(text)) {
          write(y, next++, *exact);
          continue;
        }
        const auto real = parse_number<double>(text);
        require(real.has_value(), "string {} is '{:.40}', which is not a number", next, text);
        write(y, next++, *real);
      }
    });
    return result;
  }

  DataType to;
};

}  // namespace

OpPtr make_string_cast(DataType to) { return make_op(StringCast(to)); }

}  // namespace plait
