"""Convolution and pooling against direct loops over the specification's formulas."""

import numpy as np
import pytest
from single_node import check, counting, floats, ints, noise

SEEDS = range(60)


def random_window(rng, auto_pads):
    """An image's sizes, a window's attributes, and the padding that they amount to."""
    rank = rng.integers(1, 4)
    kernel, strides, dilations = (rng.integers(1, high, rank) for high in (4, 4, 3))
    span = (kernel - 1) * dilations + 1
    sizes = span + rng.integers(0, 5, rank)
    attributes = {
        "kernel_shape": kernel.tolist(),
        "strides": strides.tolist(),
        "dilations": dilations.tolist(),
    }
    auto_pad = str(rng.choice(auto_pads))
    if auto_pad == "NOTSET":
        before, after = rng.integers(0, kernel), rng.integers(0, kernel)
        return sizes, {**attributes, "pads": [*before.tolist(), *after.tolist()]}, before, after
    total = np.maximum((-(-sizes // strides) - 1) * strides + span - sizes, 0) * (auto_pad != "VALID")
    before = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
    return sizes, {**attributes, "auto_pad": auto_pad}, before, total - before


def pad_image(x, before, after, value):
    return np.pad(x, [(0, 0), (0, 0), *zip(before, after, strict=True)], constant_values=value)


def tap_slices(attributes, counts):
    """For each tap of the kernel: the tap, and the index of the cells that it touches."""
    for tap in np.ndindex(*attributes["kernel_shape"]):
        per_axis = zip(tap, attributes["dilations"], attributes["strides"], counts, strict=True)
        yield tap, (..., *(slice(t * d, t * d + (n - 1) * s + 1, s) for t, d, s, n in per_axis))


def spare_room(padded_sizes, attributes):
    return padded_sizes - (np.array(attributes["kernel_shape"]) - 1) * attributes["dilations"] - 1


@pytest.mark.parametrize("seed", SEEDS)
def test_conv_matches_a_direct_sum(seed):
    rng = np.random.default_rng(seed)
    sizes, attributes, before, after = random_window(
        rng, ["NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]
    )
    groups, inputs, outputs = int(rng.integers(1, 4)), rng.integers(1, 4), rng.choice([1, 3, 35])
    x, bias = noise(2, groups * inputs, *sizes), noise(groups * outputs)
    weights = noise(groups * outputs, inputs, *attributes["kernel_shape"])
    padded = pad_image(x.astype(np.float64), before, after, 0)
    counts = spare_room(sizes + before + after, attributes) // attributes["strides"] + 1
    y = np.zeros((2, groups, outputs, counts.prod())) + bias.reshape(groups, outputs, 1)
    for tap, cells in tap_slices(attributes, counts):
        y += weights[(..., *tap)].reshape(groups, outputs, inputs) @ padded[cells].reshape(
            2, groups, inputs, -1
        )
    check(
        "Conv", [x, weights, bias], y.reshape(2, -1, *counts).astype(np.float32), group=groups, **attributes
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_conv_transpose_matches_a_direct_scatter(seed):
    rng = np.random.default_rng(seed)
    sizes, attributes, before, after = random_window(rng, ["NOTSET"])
    sizes += 2
    groups, inputs, outputs = (int(count) for count in rng.integers(1, 4, 3))
    x, weights = (
        noise(2, groups * inputs, *sizes),
        noise(groups * inputs, outputs, *attributes["kernel_shape"]),
    )
    extra = rng.integers(0, attributes["strides"])
    full = (sizes - 1) * attributes["strides"] - spare_room(0, attributes) + extra
    y = np.zeros((2, groups * outputs, *full))
    for tap, cells in tap_slices(attributes, sizes):
        matrices = weights[(..., *tap)].reshape(groups, inputs, outputs).swapaxes(1, 2).astype(np.float64)
        y[cells] += (matrices @ x.reshape(2, groups, inputs, -1)).reshape(2, -1, *sizes)
    if seed % 2:
        cut = before + after
        before, after = (cut // 2, cut - cut // 2)[:: 1 if seed % 4 == 1 else -1]
        del attributes["pads"]
        attributes |= {
            "output_shape": (full - cut).tolist(),
            "auto_pad": "SAME_UPPER" if seed % 4 == 1 else "NOTSET",
        }
    y = y[(..., *map(slice, before, full - after))].astype(np.float32)
    check("ConvTranspose", [x, weights], y, group=groups, output_padding=extra.tolist(), **attributes)


@pytest.mark.parametrize("seed", SEEDS)
def test_pools_match_direct_windows(seed):
    rng = np.random.default_rng(seed)
    ceil = seed % 2
    sizes, attributes, before, after = random_window(
        rng, ["NOTSET"] if ceil else ["NOTSET", "SAME_UPPER", "SAME_LOWER"]
    )
    strides = np.array(attributes["strides"])
    counts = (spare_room(sizes + before + after, attributes) + ceil * (strides - 1)) // strides + 1
    counts -= (counts - 1) * strides >= sizes + before
    x = noise(2, 3, *sizes) - 4

    def windows(padding, overhang=np.nan):
        """Cells that do not count are masked."""
        image = pad_image(pad_image(x, before, after, padding), 0 * before, strides, overhang)
        return np.ma.masked_invalid([image[cells] for _, cells in tap_slices(attributes, counts)])

    def check_pool(op, expected, **more):
        check(op, [x], expected.filled(np.nan).astype(np.float32), ceil_mode=ceil, **attributes, **more)

    check_pool("MaxPool", windows(np.nan).max(0))
    check_pool("AveragePool", windows(np.nan).mean(0))
    # Ceil mode's overhang does not count in PyTorch, which has no dilated average. In ONNX's test of a
    # dilated average, it does.
    is_dilated = max(attributes["dilations"]) > 1
    check_pool("AveragePool", windows(0, 0 if is_dilated else np.nan).mean(0), count_include_pad=1)
    check_pool("LpPool", (abs(windows(0)) ** 3).sum(0) ** (1 / 3), p=3)


def test_max_pool_indices_count_through_batch_and_channels():
    x = counting(2, 1, 2, 3)
    y = floats(4, 5, 10, 11).reshape(2, 1, 1, 2)
    check("MaxPool", [x], y, y.astype(np.int64), kernel_shape=[2, 2])
    check("MaxPool", [x], y, ints(3, 5, 9, 11).reshape(y.shape), kernel_shape=[2, 2], storage_order=1)


def test_a_nan_wins_its_max_pool_windows():
    x = floats(1, np.nan, 3, 2).reshape(1, 1, 1, 4)
    check("MaxPool", [x], floats(np.nan, np.nan, 3).reshape(1, 1, 1, 3), kernel_shape=[1, 2])
    check("GlobalMaxPool", [x], floats(np.nan).reshape(1, 1, 1, 1))


def test_global_lp_pool_is_the_norm_of_each_channel():
    x = floats(3, -4, -5, 12).reshape(1, 2, 2)
    check("GlobalLpPool", [x], floats(5, 13).reshape(1, 2, 1))
    check("GlobalLpPool", [x], floats(7, 17).reshape(1, 2, 1), p=1)


def test_ceil_mode_allows_a_window_larger_than_the_image():
    x = counting(1, 1, 2, 2)
    check(
        "AveragePool",
        [x],
        np.full((1, 1, 1, 1), 1.5, np.float32),
        kernel_shape=[3, 3],
        strides=[2, 2],
        ceil_mode=1,
    )


def test_conv_takes_empty_tensors():
    check("Conv", [noise(0, 2, 4, 4), noise(3, 2, 3, 3)], noise(0, 3, 2, 2))
    check("Conv", [noise(1, 0, 1, 2), noise(1, 0, 1, 1), floats(7)], np.full((1, 1, 1, 2), 7, np.float32))
