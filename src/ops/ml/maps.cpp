#include "ops/ml/maps.hpp"

#include <numeric>

#include "ops/families.hpp"
#include "ops/support/dynamic.hpp"
#include "ops/support/rules.hpp"
#include "ops/support/walk.hpp"

namespace plait {
namespace {

struct ZipMap final : DynamicOp {
  explicit ZipMap(Tensor list) : keys(std::move(list)) {}

  std::string_view name() const override { return "ZipMap"; }

  void infer_types(const Inference& node) const override {
    require_tensors(node, 0);
    node.output() = {
        .type = common_type(node, 0, types::floats),
        .kind = keys.type() == DataType::string ? ValueKind::string_maps : ValueKind::integer_maps};
  }

  void require_fit(const Dims& shape) const {
    require((shape.size() == 1 || shape.size() == 2) && may_equal(shape.back(), keys.shape()[0]),
            "the input has shape {}; expected rows of {}, one for each label", shape, keys.size());
  }

  void infer_shapes(const Inference& node) const override {
    if (node.input(0).ranked) require_fit(node.input(0).shape);
  }

  void run(const DynamicArguments& node) const override {
    const Shape shape = node.input(0).shape();
    require_fit(to_dims(shape));
    node.output() =
        Tensor::map(keys, with_shape(node.input(0), {shape.size() == 1 ? 1 : shape[0], shape.back()}));
  }

  Tensor keys;
};

struct MapEntries final : DynamicOp {
  std::string_view name() const override { return "MapEntries"; }

  void infer_types(const Inference& node) const override {
    const Fact& map = node.input(0);
    require(map.kind == ValueKind::integer_map || map.kind == ValueKind::string_map,
            "input 0 is {}; expected a map", map);
    node.output(0).type = key_type(map.kind);
    node.output(1).type = map.type;
  }

  void infer_shapes(const Inference& node) const override {
    for (Fact& output : node.outputs) output.set_shape({Dim::unknown()});
  }

  void run(const DynamicArguments& node) const override {
    const Tensor keys = node.input(0).keys();
    std::vector<int64_t> order(keys.size());
    std::iota(order.begin(), order.end(), 0);
    if (keys.type() == DataType::int64)
      std::ranges::stable_sort(order, {},
                               [numbers = keys.values<int64_t>()](int64_t i) { return numbers[i]; });
    for (const size_t output : {0, 1}) {
      const TensorView from = view_of(output == 0 ? keys : node.input(0));
      Tensor list(from.type, from.shape);
      const TensorView to = view_of(list);
      for (int64_t i = 0; i < std::ssize(order); ++i) copy_line(from, {order[i], 1, 1}, to, {i, 1, 1});
      node.output(output) = with_own_text(std::move(list));
    }
  }
};

}  // namespace

OpPtr make_zip_map(Tensor keys) { return make_op(ZipMap(std::move(keys))); }
OpPtr make_map_entries() { return make_op(MapEntries()); }

}  // namespace plait
