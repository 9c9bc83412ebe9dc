"""Each kind of accident ends alike in every interface. Other tests go into the details in one."""

import re

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from onnx_files import constant, make_model, model_of, node, tensor_info
from test_bad_files import OTHER_FILES
from test_external_data import DATA, WEIGHTS, save

import plait
from graphs import build, encode, identity, normal
from interfaces import every_interface, every_library

pytestmark = pytest.mark.filterwarnings("error")

X = np.float32([-1, 2])


@pytest.fixture
def path(tmp_path):
    folder = tmp_path / "mes modèles"
    folder.mkdir()
    return folder / "模型 1.onnx"


def expect_error(interface, path, message, **feeds):
    with pytest.raises(plait.Error, match=f"(?s){re.escape(str(path))}: .*{message}"):
        interface(path)(feeds)


@every_interface
def test_an_untidy_model_gives_the_right_result(interface, path):
    nodes = [node("Relu", ["a"], ["y"]), node("Neg", ["x"], ["a"])]
    model = make_model(nodes, [tensor_info("x", [-1])], [tensor_info("y", [7, 7])], ir_version=99)
    model.opset_import.extend([helper.make_opsetid("", 18), helper.make_opsetid("com.example", 1000)])
    model.graph.value_info.append(tensor_info("a", [9]))
    path.write_bytes(model.SerializeToString())
    assert interface(path)({"x": X}).tolist() == [1, 0]


@every_interface
def test_external_data_is_found_behind_a_caches_links(interface, path):
    save(path.parent / "blobs", location="model.onnx_data")
    snapshot = path.parent / "snapshots" / "x"
    snapshot.mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to("../../blobs/model.onnx")
    (snapshot / "model.onnx_data").symlink_to("../../blobs/data.bin")
    np.testing.assert_array_equal(interface(snapshot / "model.onnx")({}), WEIGHTS)


@every_library
@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("truncated", [False, True])
def test_no_kind_of_weight_is_read_from_the_files_after_loading(interface, external, truncated, path):
    graph = """(int64[n] ids, bool flag) => (float[n, 64] y) {
        rows = Gather(table, ids)
        product = MatMul(rows, matrix)
        flat = Reshape(offsets, shape)
        shifted = Add(product, flat)
        y = If(flag) <then_branch = yes () => (float[n, 64] a) { a = MatMul(shifted, inner) },
                      else_branch = no () => (float[n, 64] b) { b = Gather(inner, ids) }>
    }"""
    weights = {name: normal(64, 64, seed=seed) for seed, name in enumerate(["table", "matrix", "inner"])}
    table, matrix, inner, offsets = *weights.values(), normal(2, 32)
    model = build(graph, **weights, offsets=offsets, shape=np.int64([64]))
    onnx.save(model, path, save_as_external_data=external, size_threshold=0)
    run = interface(path)
    for file in path.parent.iterdir():
        file.write_bytes(b"" if truncated else b"\xff" * file.stat().st_size)
    ids = np.int64([5, 63])
    expected = (table[ids] @ matrix + offsets.ravel()) @ inner
    np.testing.assert_allclose(run({"ids": ids, "flag": np.array(True)}), expected, atol=1e-3)
    np.testing.assert_array_equal(run({"ids": ids, "flag": np.array(False)}), inner[ids])


@every_interface
@pytest.mark.parametrize(
    ("declared", "given", "expected"),
    [
        ("float[n]", np.float64([0.1, np.inf, np.nan]), np.float32([0.1, np.inf, np.nan])),
        ("float[n]", np.float16([1.5]), np.float32([1.5])),
        ("float16[n]", np.float32([0.1, 65504]), np.float16([0.1, 65504])),
        ("int64[n]", np.int32([-7, 2**31 - 1]), np.int64([-7, 2**31 - 1])),
        ("uint8[n]", np.arange(1000) % 256, np.uint8(np.arange(1000) % 256)),
        ("int64[n]", np.uint64([2**63 - 1]), np.int64([2**63 - 1])),
        ("float[n, 3]", np.zeros((0, 3)), np.zeros((0, 3), np.float32)),
        ("int32", np.array(5), np.array(5, np.int32)),
        ("float[n]", np.frombuffer(b"\0" + X.tobytes(), np.float32, offset=1), X),
        ("float[n]", np.frombuffer(b"\0" + np.float64(X).tobytes(), np.float64, offset=1), X),
    ],
)
def test_an_input_is_converted_and_left_as_it_was(interface, declared, given, expected, path):
    path.write_bytes(identity(declared))
    before = given.tobytes()
    np.testing.assert_array_equal(interface(path)({"x": given}), expected, strict=True)
    assert given.tobytes() == before


@every_interface
def test_a_batch_of_zero_gives_an_empty_result(interface, path):
    graph = """(float[n, 3, 8, 8] x) => (float[n, 5] y) {
        a = Conv(x, w)
        b = GlobalAveragePool(a)
        c = Flatten(b)
        y = Softmax(c)
    }"""
    path.write_bytes(encode(graph, w=normal(5, 3, 3, 3)))
    assert interface(path)({"x": normal(0, 3, 8, 8)}).shape == (0, 5)


@every_interface
@pytest.mark.parametrize("kind", [*OTHER_FILES, "folder", "no such file"])
def test_a_file_that_is_no_model_is_named_with_what_it_is(interface, kind, path):
    if kind == "folder":
        path.mkdir()
    elif kind in OTHER_FILES:
        path.write_bytes(OTHER_FILES[kind])
    expect_error(interface, path, kind)


@every_interface
@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"location": "other.bin"}, r"other\.bin': no such file"),
        ({"data": DATA[:100]}, r"data\.bin': it is too short"),
        ({"location": "{folder}/data.bin"}, "is absolute"),
        ({"location": "../data.bin"}, "climbs out"),
    ],
)
def test_wrong_external_data_is_named(interface, entries, message, path):
    location = entries.get("location", "data.bin").format(folder=path.parent)
    expect_error(interface, save(path.parent, **entries | {"location": location}), message)


WRONG_MODELS = {
    "Foo .domain ai.onnx, opset 18., at node 'a'.*Bar .domain local, opset 1., at node 'b'": make_model(
        [node("Foo", ["x"], ["t"], name="a"), node("Bar", ["t"], ["y"], name="b", domain="local")]
    ),
    "cycle": make_model([node("Neg", ["y"], ["y"])]),
    "'z' is not defined": make_model([node("Neg", ["z"], ["y"])]),
    "'y' is defined twice": make_model([node("Neg", ["x"], ["y"]), node("Abs", ["x"], ["y"])]),
    "'w'.* needs 12": model_of(TensorProto(name="w", data_type=1, dims=[3], raw_data=bytes(8))),
    "'w'.* overflows": model_of(TensorProto(name="w", data_type=1, dims=[1 << 40, 1 << 40])),
    "'strides' holds 0": make_model([node("MaxPool", ["x"], ["y"], kernel_shape=[1], strides=[0])]),
    "7 by zero": make_model(
        [node("Div", ["a", "b"], ["y"])], [], initializers=[constant("a", 7, "i4"), constant("b", 0, "i4")]
    ),
}


@every_interface
@pytest.mark.parametrize("message", WRONG_MODELS)
def test_a_wrong_model_is_named_with_its_fault(interface, message, path):
    path.write_bytes(WRONG_MODELS[message].SerializeToString())
    expect_error(interface, path, message)


LOOK_UP = """(uint8[1, 3, h, w] image, int32[1] divisor) => (int32[1, 3, h, w] y) {
    wide = Cast<to = 6>(image)
    [divide] ids = Div(wide, divisor)
    [pick] y = Gather(table, ids)
}"""
IMAGE = np.full((1, 3, 2, 2), 6, np.uint8)


@every_interface
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"image": None}, "missing input 'image'; .* are 'image', 'divisor'"),
        ({"image": None, "imgae": IMAGE}, "no input 'imgae'; its inputs are 'image', 'divisor'"),
        ({"image": IMAGE[0, 0]}, r"'image' has shape \[2, 2\] \(rank 2, not 4\)"),
        ({"image": IMAGE.reshape(1, 2, 2, 3)}, "'image' .* looks like NHWC"),
        ({"divisor": np.int32([2, 2])}, r"'divisor' has shape \[2\], but the model takes int32\[1\]"),
        ({"divisor": np.float32([2])}, "'divisor'.* float32, but the model takes int32"),
        ({"divisor": np.bool_([True])}, "'divisor'.* bool, but the model takes int32"),
        ({"divisor": np.int64([2**62 + 1])}, "'divisor'.* int64.* 4611686018427387905 does not fit .*int32"),
        ({"divisor": np.uint64([2**64 - 1])}, "'divisor'.* uint64.* 18446744073709551615 does not fit"),
        ({"image": -np.int8(IMAGE)}, "'image'.* int8.* -6 does not fit .*uint8"),
        ({"divisor": np.int32([1])}, "'pick'.* index 6 is out of range"),
        ({"divisor": np.int32([0])}, "'divide'.* 6 by zero"),
    ],
)
def test_a_wrong_input_is_named_and_the_model_works_afterwards(interface, changes, message, path):
    path.write_bytes(encode(LOOK_UP, table=np.int32([10, 11, 12, 13])))
    run, right = interface(path), {"image": IMAGE, "divisor": np.int32([2])}
    with pytest.raises(plait.Error, match=message):
        run({name: array for name, array in (right | changes).items() if array is not None})
    assert (run(right) == 13).all()
