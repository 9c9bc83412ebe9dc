#include "ops/ml/lookup.hpp"

#include <bit>
#include <cmath>
#include <unordered_map>

#include "base/checkpoint.hpp"
#include "ops/families.hpp"
#include "ops/support/elements.hpp"
#include "ops/support/rules.hpp"

namespace plait {
namespace {

/// Calls `visit` with each element as a string_view, or as bits that are equal if the numbers are.
template <class Visit>
void for_each_key(const TensorView& x, const Visit& visit) {
  if (x.type == DataType::string) {
    for (const std::string_view text : std::span(x.as<std::string_view>(), x.size())) {
      checkpoint(std::ssize(text) + 16);
      visit(text);
    }
  } else if (is_floating(x.type)) {
    for_each_value<double>(x, all_of(x), [&](double value) {
      visit(std::bit_cast<int64_t>(std::isnan(value) ? double{NAN} : value == 0 ? 0.0 : value));
    });
  } else {
    for_each_value<int64_t>(x, all_of(x), visit);
  }
}

class Lookup final : public Op {
 public:
  Lookup(const Tensor& keys, Unknown unknown) : keys_(owned(keys)), unknown_(unknown) {
    int64_t next = 0;
    for_each_key(view_of(keys_),
                 [&](auto key) { std::get<Positions<decltype(key)>>(positions_)[key] = next++; });
  }

  std::string_view name() const override { return "Lookup"; }
  Continuity continuity() const override { return Continuity::sensitive; }
  AxisUse axis_use(const AxisQuestion& question) const override { return question.broadcasts(); }

  void infer_types(const Inference& node) const override {
    const DataType type = keys_.type();
    const Types& allowed = type == DataType::string ? types::only_string
                           : is_floating(type)      ? types::floats
                                                    : types::integers;
    require(allowed.contains(node.input(0).type), "the input has type {}, but the keys are {}",
            node.input(0).type, type);
    node.output().type = DataType::int64;
  }

  void infer_shapes(const Inference& node) const override { node.output().set_shape(node.input(0).shape); }

  void compute(const Arguments& node) const override {
    const TensorView& x = node.input(0);
    int64_t index = 0;
    for_each_key(x, [&]<class Key>(Key key) {
      const auto& positions = std::get<Positions<Key>>(positions_);
      const auto found = positions.find(key);
      if (found == positions.end() && unknown_ == Unknown::error) {
        if (is_floating(x.type)) fail("the category {} is unknown", read<double>(x, index));
        fail("the category '{:.100}' is unknown", fmt::format("{}", key));
      }
      node.output().as<int64_t>()[index++] =
          found != positions.end() ? found->second : static_cast<int64_t>(keys_.size());
    });
  }

 private:
  template <class Key>
  using Positions = std::unordered_map<Key, int64_t>;

  Tensor keys_;  // holds the text
  Unknown unknown_;
  std::tuple<Positions<int64_t>, Positions<std::string_view>> positions_;
};

}  // namespace

OpPtr make_lookup(const Tensor& keys, Unknown unknown) { return share(new Lookup(keys, unknown)); }

}  // namespace plait
