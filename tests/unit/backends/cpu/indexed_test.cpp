// Gathers, scatters, rearrangements, and the operators that sample an image.
#include "unit/backends/cpu/problem.hpp"

namespace plait::testing {
namespace {

/// The last axis runs through `sizes` in turn.
Value* indices_into(Network& net, const Shape& shape, const Shape& sizes) {
  const Tensor indices(DataType::int64, shape);
  for (size_t i = 0; i < indices.size(); ++i) {
    const int64_t size = sizes[i % sizes.size()];
    indices.values<int64_t>()[i] = net.between(-size, size - 1);
  }
  Value* wide = net.input(indices);
  return net.one_in(2) ? wide : net.op("Cast", {wide}, {{"to", static_cast<int64_t>(DataType::int32)}});
}

Shape data_shape(Network& net) {
  Shape shape(net.between(1, 4));
  for (int64_t& size : shape) size = some_size(net, shape.size() < 3 ? 200 : 14);
  if (shape.size() == 2 && net.one_in(8)) shape = {3, 40000};
  return shape;
}

DataType moved_type(Network& net) {
  return net.pick({DataType::float32, DataType::int64, DataType::int16, DataType::uint8});
}

TEST(Gathers, TakeAnyAxisTypeAndIndices) {
  for_seeds(100, [](Network& net) {
    const Shape shape = data_shape(net);
    const int64_t rank = std::ssize(shape), axis = net.between(0, rank - 1);
    Value* data = operand(net, shape, moved_type(net));
    net.output(net.op("Gather",
                      {data, indices_into(net, {net.between(1, 3), net.between(2, 9)}, {shape[axis]})},
                      {{"axis", axis}}));
    Shape picked = shape;
    for (int64_t& size : picked) size = net.between(1, size);
    net.output(net.op("GatherElements", {data, indices_into(net, picked, {shape[axis]})}, {{"axis", axis}}));
    const int64_t depth = net.between(1, rank - axis);
    Shape lists = shape.slice(0, axis);
    for (const int64_t size : {net.between(1, 9), depth}) lists.push_back(size);
    net.output(net.op("GatherND", {data, indices_into(net, lists, shape.slice(axis, axis + depth))},
                      {{"batch_dims", axis}}));
    EXPECT_EQ(expect_as_reference(net)["gather"], 3);
  });
}

TEST(Scatters, ApplyUpdatesToTheSameElementInOrder) {
  for_seeds(100, [](Network& net) {
    const Shape shape = data_shape(net);
    const int64_t axis = net.between(0, std::ssize(shape) - 1);
    const std::string reduction = net.pick({"none", "add", "mul", "max", "min"});
    const DataType type = reduction == "none"
                              ? moved_type(net)
                              : net.pick({DataType::float32, DataType::int32, DataType::int64});
    Value* data = operand(net, shape, type);
    Shape picked = shape;
    for (int64_t& size : picked) size = net.between(1, size);
    net.output(net.op("ScatterElements",
                      {data, indices_into(net, picked, {shape[axis]}), operand(net, picked, type)},
                      {{"axis", axis}, {"reduction", reduction}}));
    Shape slices = shape.slice(axis, shape.size());
    slices[0] = net.between(1, 9);
    net.output(net.op("ScatterND",
                      {data, indices_into(net, {slices[0], axis + 1}, shape.slice(0, axis + 1)),
                       operand(net, slices, type)},
                      {{"reduction", reduction}}));
    EXPECT_EQ(expect_as_reference(net)["scatter"], 2);
  });
}

TEST(Rearrangements, AreCopiesBetweenViews) {
  for_seeds(50, [](Network& net) {
    const int64_t block = net.between(1, 3), channels = some_size(net, 9), height = net.between(1, 5),
                  width = net.between(1, 9);
    const Settings settings{{"blocksize", block}, {"mode", net.pick({"DCR", "CRD"})}};
    net.output(net.op("DepthToSpace", {images(net, {2, channels * block * block, height, width})}, settings));
    net.output(net.op("SpaceToDepth", {images(net, {2, channels, height * block, width * block})}, settings));
    net.output(net.op("Tile", {operand(net, {channels, height, width}, moved_type(net)),
                               net.list({net.between(1, 3), block, net.between(1, 9)})}));
    net.output(net.op("Neg", {net.op("BitCast", {operand(net, {height, width})},
                                     {{"to", static_cast<int64_t>(DataType::int32)}})}));
    EXPECT_EQ(expect_as_reference(net)["reference"], 0);
  });
}

TEST(GridSample, TakesEveryModeInsideAndOutsideTheImage) {
  for_seeds(75, [](Network& net) {
    Shape shape{net.between(1, 2), some_size(net, 40)}, grid{shape[0]};
    for (int64_t axes = net.pick({1, 2, 2, 2, 3}); axes > 0; --axes)
      shape.push_back(net.between(1, 7)), grid.push_back(net.between(1, 7));
    grid.push_back(std::ssize(shape) - 2);
    expect_kernel(net,
                  net.op("GridSample", {operand(net, shape), net.input(net.tensor(grid, -1.4F, 1.4F))},
                         {{"mode", net.pick({"linear", "linear", "nearest", "cubic"})},
                          {"padding_mode", net.pick({"zeros", "border", "reflection"})},
                          {"align_corners", net.between(0, 1)}}),
                  "grid_sample");
  });
}

TEST(AffineGrid, TakesImagesAndVolumes) {
  for_seeds(30, [](Network& net) {
    const int64_t rank = net.between(2, 3);
    List sizes{net.between(1, 3), 3};
    for (int64_t axis = 0; axis < rank; ++axis) sizes.push_back(net.between(1, 9));
    expect_kernel(net,
                  net.op("AffineGrid", {operand(net, {sizes[0], rank, rank + 1}), net.list(sizes)},
                         {{"align_corners", net.between(0, 1)}}),
                  "affine_grid");
  });
}

TEST(RegionPools, TakeBoxesOfAnySizeAndPlace) {
  for_seeds(50, [](Network& net) {
    const int64_t count = net.between(1, 5), height = net.between(1, 4), width = net.between(1, 4);
    Value* x = images(net, {2, some_size(net, 40), net.between(1, 20), net.between(1, 20)});
    List owners(count);
    for (int64_t& image : owners) image = net.between(0, 1);
    Value* boxes = net.constant({count, 4}, -4, 24);
    net.output(net.op("RoiAlign", {x, boxes, net.list(owners)},
                      {{"output_height", height},
                       {"output_width", width},
                       {"sampling_ratio", net.between(0, 5)},
                       {"mode", net.pick({"avg", "max"})},
                       {"coordinate_transformation_mode", net.pick({"half_pixel", "output_half_pixel"})}}));
    Value* with_images = net.concat({net.constant({count, 1}, 0, 1.9F), boxes}, 1);
    net.output(net.op("MaxRoiPool", {x, with_images}, {{"pooled_shape", List{height, width}}}));
    EXPECT_EQ(expect_as_reference(net)["reference"], 0);
  });
}

TEST(PlaneWindows, FindAndRestoreMaximaAndAddColumns) {
  for_seeds(50, [](Network& net) {
    const List kernel{net.between(1, 3), net.between(1, 3)}, strides{net.between(1, 2), net.between(1, 3)};
    const Shape shape{2, net.between(1, 4), net.between(5, 9), net.between(5, 19)};
    const Settings window{{"kernel_shape", kernel}, {"strides", strides}};
    Settings padded = window;
    padded.insert(padded.end(), {{"pads", List{kernel[0] - 1, 0, 0, kernel[1] - 1}},
                                 {"dilations", List{1, net.between(1, 2)}},
                                 {"storage_order", net.between(0, 1)}});
    Value* x = net.op("Round", {images(net, shape)});
    for (Value* output : net.node("MaxPool", {x}, padded, 2)->outputs) net.output(output);
    const Node* pooled = net.node("MaxPool", {x}, window, 2);
    net.output(net.op("MaxUnpool", {pooled->output(0), pooled->output(1), net.list(to_list(shape))}, window));
    const int64_t positions =
        ((shape[2] + 1 - kernel[0]) / strides[0] + 1) * ((shape[3] + 2 - kernel[1]) / strides[1] + 1);
    net.output(net.op("Col2Im",
                      {operand(net, {2, 3 * kernel[0] * kernel[1], positions}),
                       net.list({shape[2], shape[3]}), net.list(kernel)},
                      {{"strides", strides}, {"pads", List{1, 1, 0, 1}}}));
    EXPECT_EQ(expect_as_reference(net)["reference"], 0);
  });
}

}  // namespace
}  // namespace plait::testing
