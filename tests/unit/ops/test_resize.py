"""Resize, against ONNX's reference evaluator and against cases worked out from the specification."""

import numpy as np
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator
from single_node import check, counting, floats, ints, noise


@pytest.mark.parametrize("coordinates", ["half_pixel", "half_pixel_symmetric", "align_corners", "asymmetric"])
@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("antialias", [0, 1])
@pytest.mark.parametrize("exclude_outside", [0, 1])
def test_interpolation_matches_the_reference_evaluator(coordinates, mode, antialias, exclude_outside):
    attributes = {
        "mode": mode,
        "coordinate_transformation_mode": coordinates,
        "antialias": antialias,
        "exclude_outside": exclude_outside,
    }
    x, scales = noise(2, 11, 130), floats(1, 0.375, 2.25)
    node = helper.make_node("Resize", ["x", "", "scales"], ["y"], **attributes)
    (y,) = ReferenceEvaluator(node).run(None, {"x": x, "scales": scales})
    check("Resize", [x, None, scales], y, **attributes)


@pytest.mark.parametrize(("old", "new"), [(14, 9), (6, 20), (20, 6), (49, 7), (3, 1)])
def test_nearest_decides_ties_exactly(old, new):
    x, positions = counting(old, dtype=np.int64), np.arange(new)
    doubled = (2 * positions + 1) * old
    check("Resize", [x, None, None, ints(new)], (doubled - 1) // (2 * new))
    check("Resize", [x, None, None, ints(new)], doubled // (2 * new), nearest_mode="round_prefer_ceil")
    floor = {"nearest_mode": "floor", "coordinate_transformation_mode": "asymmetric"}
    check("Resize", [x, None, None, ints(new)], positions * old // new, **floor)


def test_a_scale_that_float32_cannot_hold_means_what_it_says():
    floor = {"nearest_mode": "floor", "coordinate_transformation_mode": "asymmetric"}
    check("Resize", [counting(9), None, floats(1 / 3)], floats(0, 3, 6), **floor)
    check("Resize", [counting(10), None, floats(0.7)], floats(0, 1, 2, 4, 5, 7, 8), **floor)


def test_empty_inputs_count_as_omitted():
    check("Resize", [counting(2), floats(), floats(), ints(4)], floats(0, 0, 1, 1))


def test_a_crop_beyond_the_image_is_extrapolated():
    attributes = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 9.0}
    check("Resize", [counting(5), floats(-0.5, 1.5), None, ints(5)], floats(9, 0, 2, 4, 9), **attributes)
    check(
        "Resize", [counting(5), floats(np.nan, 1e30), None, ints(2)], floats(9, 9), mode="cubic", **attributes
    )


def test_an_integer_image_is_rounded_and_saturated():
    x = np.array([0, 0, 255, 255], np.uint8)
    check("Resize", [x, None, floats(2)], np.array([0, 0, 0, 58, 197, 255, 255, 255], np.uint8), mode="cubic")


def test_an_infinite_neighbour_without_weight_does_no_harm():
    corners = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
    check("Resize", [floats(1, np.inf), None, None, ints(3)], floats(1, np.inf, np.inf), **corners)
