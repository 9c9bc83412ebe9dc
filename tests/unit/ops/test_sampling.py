"""Operators that read an image at computed places, or put windows back into one."""

import numpy as np
import pytest
from onnx import helper
from peer import Case, draws
from single_node import check, check_refused, counting, floats, ints, noise, run_graph

BOXES = np.float32(
    [[0, 0, 9, 6], [1.3, 2.6, 4.4, 3.1], [-3, -4, 2, 30], [5, 5, 5, 5], [6, 5, 2, 1], [40, 40, 50, 50]]
)
IMAGES = ints(0, 1, 1, 0, 1, 0)


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize(
    ("opset", "mode", "image"),
    [
        (16, "bilinear", (5, 4)),
        (16, "bicubic", (5, 4)),
        (16, "nearest", (5, 4)),
        (20, "cubic", (6, 3)),
        (20, "linear", (3, 5, 4)),
        (22, "nearest", (3, 5, 4)),
    ],
)
def test_grid_sample_inside_and_far_outside(opset, mode, image, padding_mode, align_corners):
    draw = draws(1)
    grid = draw(2, *[4] * len(image), len(image)) * 2
    attributes = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    if mode.endswith("cubic") and padding_mode == "border":
        grid = grid.clip(-1, 1)  # Further out onnxruntime and ONNX's reference differ.
    Case("GridSample", [draw(2, 3, *image), grid], opset=opset, **attributes).check_against_onnxruntime()


def test_grid_sample_along_one_axis_with_more_channels_than_a_block():
    x = noise(1, 300, 3)
    expected = np.stack([x[..., 0], (x[..., 1] + x[..., 2]) / 2], -1)
    check("GridSample", [x, floats(-1, 0.5).reshape(1, 2, 1)], expected, align_corners=1)


@pytest.mark.parametrize(
    ("padding_mode", "expected"), [("zeros", [np.nan, 0, 0, 0]), ("border", [np.nan, 3, 1, 3])]
)
def test_grid_sample_at_places_that_are_not_finite(padding_mode, expected):
    grid = floats(np.nan, np.inf, -np.inf, 1e30).reshape(1, 4, 1)
    x = floats(1, 2, 3).reshape(1, 1, 3)
    check("GridSample", [x, grid], floats(*expected).reshape(1, 1, 4), padding_mode=padding_mode)


def test_grid_sample_reflects_in_an_image_of_one_pixel():
    inputs = [np.float32([[[7]]]), np.float32([[[-5.5], [3]]])]
    check("GridSample", inputs, np.float32([[[7, 7]]]), padding_mode="reflection", align_corners=1)


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("size", [(2, 1, 3, 4), (2, 1, 2, 3, 4)])
def test_affine_grid(size, align_corners):
    theta = noise(2, len(size) - 2, len(size) - 1)
    Case(
        "AffineGrid", [theta, ints(*size)], opset=20, align_corners=align_corners
    ).check_against_onnxruntime()


@pytest.mark.parametrize("sampling_ratio", [0, 2])
@pytest.mark.parametrize(
    ("opset", "attributes"),
    [
        (10, {}),
        (16, {}),
        (16, {"coordinate_transformation_mode": "output_half_pixel", "spatial_scale": 0.7}),
        (16, {"mode": "max", "coordinate_transformation_mode": "output_half_pixel"}),
    ],
)
def test_roi_align(opset, attributes, sampling_ratio):
    # onnxruntime refuses a box that is inside out, unless it may widen it to a pixel.
    chosen = [0, 1, 2, 3, 5] if opset == 16 and not attributes else slice(None)
    inputs = [noise(2, 3, 7, 10), BOXES[chosen], IMAGES[chosen]]
    sizes = {"output_height": 2, "output_width": 3, "sampling_ratio": sampling_ratio}
    Case("RoiAlign", inputs, opset=opset, **sizes, **attributes).check_against_onnxruntime()


@pytest.mark.parametrize("spatial_scale", [1.0, 0.5])
def test_max_roi_pool(spatial_scale):
    inputs = [noise(2, 3, 7, 10), np.float32(np.c_[IMAGES, BOXES])]
    case = Case("MaxRoiPool", inputs, opset=13, pooled_shape=[2, 3], spatial_scale=spatial_scale)
    case.check_against_onnxruntime()


@pytest.mark.parametrize(
    ("image", "block", "positions", "attributes"),
    [
        ((5, 6), (2, 3), 16, {}),
        ((5, 6), (2, 2), 9, {"strides": [2, 3], "pads": [1, 0, 1, 3], "dilations": [2, 1]}),
        ((3, 4, 5), (2, 1, 3), 24, {}),
    ],
)
def test_col2im_sums_overlapping_blocks(image, block, positions, attributes):
    inputs = [noise(2, 3 * np.prod(block), positions), ints(*image), ints(*block)]
    Case("Col2Im", inputs, opset=18, **attributes).check_against_onnxruntime()


def test_max_unpool_puts_the_maxima_back_into_an_image_of_odd_size():
    x = np.random.default_rng(0).permutation(70).reshape(1, 2, 5, 7).astype(np.float32) + 1
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    nodes = [
        helper.make_node("MaxPool", ["x"], ["pooled", "indices"], **window),
        helper.make_node("Shape", ["x"], ["shape"]),
        helper.make_node("MaxUnpool", ["pooled", "indices", "shape"], ["y"], **window),
    ]
    pooled, y = run_graph(nodes, {"x": x}, {}, ["pooled", "y"])
    np.testing.assert_array_equal(y, np.where(np.isin(x, pooled), x, 0))


@pytest.mark.parametrize(("group", "offset_group", "has_mask"), [(1, 1, False), (2, 3, True), (3, 2, True)])
def test_deformable_convolution(group, offset_group, has_mask):
    draw = draws(2)
    offsets, mask = draw(2, offset_group * 12, 3, 5) * 2, draw(2, offset_group * 6, 3, 5)
    inputs = [draw(2, 6, 6, 7), draw(12, 6 // group, 2, 3), offsets, draw(12), mask if has_mask else None]
    window = {"strides": [2, 1], "pads": [1, 1, 0, 1], "dilations": [1, 2]}
    Case("DeformConv", inputs, group=group, offset_group=offset_group, **window).check_against_onnxruntime()


def test_deformable_convolution_along_one_axis():
    offsets = floats(0.5, 0, 0, -1, 0, 5).reshape(1, 2, 3)
    inputs = [floats(1, 2, 4, 8).reshape(1, 1, 4), floats(1, 10).reshape(1, 1, 2), offsets]
    check("DeformConv", inputs, floats(1.5 + 10, 2 + 40, 4 + 0).reshape(1, 1, 3))


def test_center_crop_pad_leaves_the_odd_element_to_the_end():
    x = counting(2, 6, 3, dtype=np.int8)
    check("CenterCropPad", [x, np.int32([6, 3])], np.pad(x[:, 1:4], [(0, 0), (0, 0), (1, 2)]), axes=[-1, 1])


@pytest.mark.parametrize(
    ("op", "inputs", "shape", "attributes"),
    [
        ("GridSample", [noise(0, 2, 3, 3), noise(0, 4, 4, 2)], (0, 2, 4, 4), {}),
        ("GridSample", [noise(1, 2, 3, 3), noise(1, 0, 4, 2)], (1, 2, 0, 4), {}),
        ("AffineGrid", [noise(1, 2, 3), ints(1, 1, 0, 2)], (1, 0, 2, 2), {}),
        ("RoiAlign", [noise(1, 2, 3, 3), noise(0, 4), ints()], (0, 2, 1, 1), {}),
        ("RoiAlign", [noise(1, 2, 0, 3), BOXES[:1], ints(0)], (1, 2, 1, 1), {}),
        ("MaxRoiPool", [noise(1, 2, 3, 3), noise(0, 5)], (0, 2, 2, 2), {"pooled_shape": [2, 2]}),
        ("Col2Im", [noise(0, 4, 4), ints(3, 3), ints(2, 2)], (0, 1, 3, 3), {}),
        ("MaxUnpool", [noise(0, 1, 2), np.int64(noise(0, 1, 2))], (0, 1, 3), {"kernel_shape": [2]}),
        ("DeformConv", [noise(0, 2, 3), noise(4, 2, 2), noise(0, 2, 2)], (0, 4, 2), {}),
        ("DeformConv", [noise(1, 0, 3), noise(4, 0, 2), noise(1, 2, 2)], (1, 4, 2), {}),
        ("CenterCropPad", [noise(0, 2), ints(3, 1)], (3, 1), {}),
    ],
)
def test_empty_tensors(op, inputs, shape, attributes):
    check(op, inputs, np.zeros(shape, np.float32), **attributes)


@pytest.mark.parametrize(
    ("op", "inputs", "message", "attributes"),
    [
        ("GridSample", [noise(1, 1, 3, 3), noise(1, 2, 2, 3)], "does not suit", {}),
        ("GridSample", [noise(1, 1, 0, 3), noise(1, 2, 2, 2)], "no pixel", {}),
        ("AffineGrid", [noise(1, 3, 4), ints(1, 1, 2, 2)], "theta has shape", {}),
        ("RoiAlign", [noise(1, 1, 3, 3), BOXES[:1], ints(1)], "in image 1, but the batch has 1", {}),
        ("RoiAlign", [noise(1, 1, 3, 3), BOXES[:1] * np.nan, ints(0)], "coordinate", {}),
        ("Col2Im", [noise(1, 4, 5), ints(3, 3), ints(2, 2)], "a multiple of 4, 4", {}),
        ("Col2Im", [noise(1, 5, 4), ints(3, 3), ints(2, 2)], "a multiple of 4, 4", {}),
        ("MaxUnpool", [noise(1, 1, 2), np.int64([[[0, 3]]])], "index 3", {"kernel_shape": [2]}),
        ("DeformConv", [noise(1, 2, 3), noise(4, 2, 2), noise(1, 2, 3)], "offsets", {}),
    ],
)
def test_refusals(op, inputs, message, attributes):
    check_refused(op, inputs, message, **attributes)
