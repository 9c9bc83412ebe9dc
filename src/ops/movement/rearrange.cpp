#include "ops/movement/rearrange.hpp"

#include "ops/families.hpp"
#include "ops/support/rules.hpp"
#include "ops/support/walk.hpp"

namespace plait {
namespace {

/// Inputs: x, optional diagonal.
struct Triangle final : Op {
  std::string_view name() const override { return "Trilu"; }
  Continuity continuity() const override { return Continuity::moves_elements; }
  void infer_types(const Inference& node) const override { infer_rearranged_types(node); }

  void infer_shapes(const Inference& node) const override {
    require_rank_at_least(node.input(0), 2, "the input");
    if (node.has(1)) require_scalar(node.input(1), "k");
    node.output().set_shape(node.input(0).shape);
  }

  void compute(const Arguments& node) const override {
    const TensorView& y = node.output();
    const AroundAxis around(y.shape, -2);
    const int64_t rows = around.length, columns = around.inner;
    const int64_t diagonal = node.has(1) ? std::clamp(read<int64_t>(node.input(1)), -rows, columns) : 0;
    copy_line(node.input(0), all_of(y), y, all_of(y));
    for (int64_t row = 0; row < around.outer * rows; ++row) {
      const int64_t border = std::clamp<int64_t>(row % rows + diagonal + (upper ? 0 : 1), 0, columns);
      fill_zero(y, row * columns + (upper ? 0 : border), upper ? border : columns - border);
    }
  }

  bool upper = true;
};

OpPtr parse_triangle(Attributes& attributes) {
  Triangle op;
  op.upper = attributes.take_flag("upper", true);
  return make_op(op);
}

template <bool to_space>
OpPtr parse_pixel_shuffle(Attributes& attributes) {
  PixelShuffle op;
  op.to_space = to_space;
  op.block = attributes.take_required<int64_t>("blocksize");
  require(op.block >= 1 && op.block <= INT32_MAX, "attribute 'blocksize' is {}; expected 1 to {}", op.block,
          INT32_MAX);
  op.channels_first = attributes.take_choice<bool>("mode", {"DCR", "CRD"});
  return make_op(op);
}

constexpr OpEntry rearrange_entries[] = {
    {"Tile", plain<Tile>, 2, 2},
    {"Trilu", parse_triangle, 1, 2},
    {"DepthToSpace", parse_pixel_shuffle<true>},
    {"SpaceToDepth", parse_pixel_shuffle<false>},
};

}  // namespace

extern constinit const OpTable rearrange_ops{rearrange_entries};

std::string_view Tile::name() const { return "Tile"; }

InputUse Tile::input_use(size_t index) const { return shaped_by_later_inputs(index); }

void Tile::infer_types(const Inference& node) const { infer_rearranged_types(node); }

void Tile::infer_shapes(const Inference& node) const {
  Dims shape = node.input(0).shape;
  const Fact& list = node.input(1);
  require(list.rank() == 1 && may_equal(list.shape[0], std::ssize(shape)),
          "the repeats have shape {}; expected [{}]", list.shape, shape.size());
  const Integers values(list);
  const Dims repeats = values ? values.sizes() : Dims(shape.size(), Dim::unknown());
  for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] = shape[axis] * repeats[axis];
  node.output().set_shape(shape);
}

void Tile::compute(const Arguments& node) const {
  const TensorView &x = node.input(0), &y = node.output();
  if (x.rank() == 0) return copy_line(x, all_of(x), y, all_of(y));
  const Shape rows = y.shape.slice(0, y.rank() - 1);
  const int64_t length = x.shape.back();
  Shape row(rows.size(), 0);
  Line target{0, 1, length};
  do {
    int64_t source = 0;
    for (size_t axis = 0; axis < rows.size(); ++axis)
      source = source * x.shape[axis] + row[axis] % x.shape[axis];
    for (int64_t done = 0; done < y.shape.back(); done += length, target.offset += length) {
      copy_line(x, {source * length, 1, length}, y, target);
    }
  } while (advance(row, rows));
}

std::string_view PixelShuffle::name() const { return to_space ? "DepthToSpace" : "SpaceToDepth"; }

void PixelShuffle::infer_types(const Inference& node) const { infer_rearranged_types(node); }

void PixelShuffle::infer_shapes(const Inference& node) const {
  require_rank(node.input(0), 4, "the input");
  Dims shape = node.input(0).shape;
  for (size_t axis = 1; axis < 4; ++axis) {
    const int64_t factor = axis == 1 ? block * block : block;
    const Dim size = shape[axis];
    shape[axis] = to_space == (axis == 1) ? exact_div(size, factor) : size * factor;
    require(!size.is_constant() || shape[axis].is_constant(),
            "axis {} has size {}; expected a multiple of {}", axis, size, factor);
  }
  node.output().set_shape(shape);
}

void PixelShuffle::compute(const Arguments& node) const {
  const TensorView &x = node.input(0), &y = node.output();
  const Shape& deep = to_space ? x.shape : y.shape;
  const int64_t images = deep[0], channels = deep[1] / (block * block), height = deep[2], width = deep[3];
  // The input with its blocks as axes of their own, and the order in which the output has those axes.
  Shape split{images, channels, height, block, width, block};
  Axes order = channels_first ? Axes{0, 1, 3, 5, 2, 4} : Axes{0, 3, 5, 1, 2, 4};
  if (to_space) {
    split = channels_first ? Shape{images, channels, block, block, height, width}
                           : Shape{images, block, block, channels, height, width};
    order = channels_first ? Axes{0, 1, 4, 2, 5, 3} : Axes{0, 3, 4, 1, 5, 2};
  }
  copy_transposed(x, split, order, y);
}

}  // namespace plait
