"""Decoders and tensors that stay on the GPU, on GPU_DEVICE or else OpenCL's first."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper

import plait
from gpu_problems import DEVICE, IS_OPENCL, assert_close
from graphs import ROOT, encode, layered, normal
from plait import _core
from random_net import MICROSOFT, Net

LANGUAGE = ROOT / "tests/models/language"
TOKENS = np.random.default_rng(0).integers(0, 320, (2, 140))
# The one whose programs the kernels' tests compile too.
VARIANT = "tiles-8" if IS_OPENCL else "tiles-16"

pytestmark = [
    pytest.mark.usefixtures("variant"),
    pytest.mark.parametrize("variant", [VARIANT], indirect=True),
]


def on_device(model, **options):
    return plait.load(model, device=DEVICE, strict=True, **options)


def live():
    return plait.memory()[DEVICE].live


def logits(model, state, ids, **more):
    return model.run({"input_ids": ids, **more}, state=state)["logits"]


def reference_logits(source, ids):
    model = plait.load(source, optimize=False)
    return logits(model, model.state(), ids)


def in_float16(path):
    """As onnxruntime-genai's builder writes a model for CUDA."""
    model = onnx.load(path)
    for tensor in [
        *model.graph.initializer,
        *(each.t for node in model.graph.node for each in node.attribute),
    ]:
        if tensor.data_type == TensorProto.FLOAT:
            tensor.CopyFrom(
                numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float16), tensor.name)
            )
    del model.graph.value_info[:]
    for value in [*model.graph.input, *model.graph.output]:
        if value.type.tensor_type.elem_type == TensorProto.FLOAT:
            value.type.tensor_type.elem_type = TensorProto.FLOAT16
    return model.SerializeToString()


@pytest.mark.parametrize("name", ["llama/int4", "qwen/int4", "gemma/int4", "phi/fp32"])
def test_a_decoder_keeps_its_cache_in_place_as_it_grows_rewinds_and_is_cloned(name):
    path, ids = LANGUAGE / name / "model.onnx", TOKENS[:1]
    expected, model = reference_logits(path, ids), on_device(path)
    state = model.state(capacity=1 << 30)
    assert state.is_in_place
    for start, end in [(0, 126), (126, 127), (127, 128), (128, 129), (129, 132)]:
        assert_close(logits(model, state, ids[:, start:end]), expected[:, start:end], error=1e-4)
    twin = state.clone()
    state.rewind(100)
    logits(model, state, TOKENS[1:, :3])
    assert_close(logits(model, twin, ids[:, 132:134]), expected[:, 132:134], error=1e-4)
    state.rewind(100)
    with pytest.raises(plait.InputError, match="index 320 is out of range"):
        logits(model, state, [[320]])
    assert_close(logits(model, state, ids[:, 100:101]), expected[:, 100:101], error=1e-4)
    held = live()
    del state, twin
    # Two layers of keys and values of 16 floats, for 256 tokens.
    assert held - live() == 2 * 256 * 2 * 2 * 16 * 4


def test_padded_samples_and_generations_that_share_steps_do_not_disturb_each_other():
    path = LANGUAGE / "llama/int4/model.onnx"
    model, mask = on_device(path), np.int64([[1] * 9, [1] * 4 + [0] * 5])
    state = model.state()
    logits(model, state, TOKENS[:, :9], attention_mask=mask)
    found = logits(model, state, TOKENS[[0, 1], [9, 4], None])
    for sample, length in enumerate((10, 5)):
        assert_close(
            found[sample, 0], reference_logits(path, TOKENS[None, sample, :length])[0, -1], error=1e-4
        )

    generator = _core.Generator(on_device(path, last_token_only=True)._native, 64)
    prompts = [TOKENS[i % 2, i : 2 * i + 3].tolist() for i in range(4)]
    alone = [list(iter(generator.start(prompt, max_tokens=5).next, None)) for prompt in prompts]
    together = [generator.start(prompt, max_tokens=5) for prompt in prompts]
    assert [list(iter(each.next, None)) for each in together] == alone
    assert alone[0][0] == reference_logits(path, prompts[:1])[0, -1].argmax()


def test_a_float16_decoder_keeps_a_float16_cache_in_place():
    source, ids = in_float16(LANGUAGE / "llama/int4/model.onnx"), TOKENS[:1, :9]
    model = on_device(source)
    state = model.state()
    assert state.is_in_place
    found = np.concatenate([logits(model, state, part) for part in np.split(ids, [7, 8], axis=1)], axis=1)
    expected = reference_logits(source, ids)
    assert found.dtype == np.float16
    np.testing.assert_allclose(found, expected, atol=5e-3 * np.abs(expected).max())
    held = live()
    del state
    assert held - live() == 128 * 2 * 2 * 16 * 2


def test_any_other_state_carries_its_tensors_on_the_device():
    graph = """(float[1, n] input_ids, float[1, t, 4] past) => (float[1, u, 4] present, total) {
        row = Unsqueeze(input_ids, last) fresh = Mul(row, scales) present = Concat<axis = 1>(past, fresh)
        total = ReduceSum<keepdims = 0>(present) }"""
    model = on_device(encode(graph, last=np.int64([-1]), scales=np.float32([1, 2, 3, 4])), keep_memory=False)
    state, total = model.state(), lambda state, *ids: model.run({"input_ids": [ids]}, state=state)["total"]
    assert [total(state, 1.0, 2.0), total(state, 3.0)] == [30, 60]
    twin = state.clone()
    state.rewind(1)
    assert [total(state, 5.0), total(twin, 5.0)] == [60, 110]
    held = live()
    del twin
    assert live() < held


@pytest.mark.parametrize("number", [TensorProto.FLOAT16, TensorProto.BFLOAT16])
def test_a_16_bit_models_weights_take_16_bits(number):
    dtype, name = onnx.helper.tensor_dtype_to_np_dtype(number), TensorProto.DataType.Name(number).lower()
    graph = f"""(int64[n] ids) => ({name}[1, 64, n] y) {{
        rows = Gather(table, ids) dense = MatMul(rows, matrix) turned = Transpose(dense)
        image = Unsqueeze(turned, first) y = Conv<pads = [1, 1]>(image, filters) }}"""
    shapes = {"table": (300, 64), "matrix": (64, 128), "filters": (64, 128, 3)}
    weights = {name: normal(*shape).astype(dtype) for name, shape in shapes.items()}
    source, before = encode(graph, first=np.int64([0]), **weights), live()
    model = on_device(source)
    assert live() - before == sum(each.nbytes for each in weights.values())
    found, expected = (each.run({"ids": [3, 299, 7]})["y"] for each in (model, plait.load(source)))
    assert found.dtype == dtype
    np.testing.assert_allclose(found.astype(float), expected.astype(float), rtol=2**-7, atol=1e-3)


@pytest.mark.parametrize(
    ("last", "rows", "message"),
    [
        (9, 12, "last key is at position 9, but the total length is 9"),
        (-2, 12, "last key is at position -2"),
        (5, 12, "needs 5 past keys, but the past has 3"),
        (3, 3, "position 3, but the rotary tables have 3 positions"),
    ],
)
def test_a_bad_length_is_an_input_error(last, rows, message):
    net = Net(1, most=0)
    net.declares_sizes = True
    inputs = [net.input(normal(*shape)) for shape in [(1, 1, 8)] * 3 + [(1, 1, 3, 8)] * 2]
    inputs += [net.input(np.int32([last])), np.int32(9), normal(rows, 4), normal(rows, 4)]
    output = net.op(
        "GroupQueryAttention", *inputs, domain=MICROSOFT, num_heads=1, kv_num_heads=1, do_rotary=1
    )
    with pytest.raises(plait.InputError, match=message):
        net.load(output, device=DEVICE, strict=True).run(net.feeds)


VIEWS = """(float[m, n] x) => (whole, again, part, turned, flat, fixed) {
    whole = Neg(x) again = Identity(whole) part = Slice(whole, starts, ends, axes) turned = Transpose(whole)
    flat = Flatten<axis = 0>(x) fixed = Add(x, one) }"""


@pytest.mark.parametrize("device", [DEVICE, "cpu"])
@pytest.mark.parametrize("rows", [0, 5])
def test_outputs_follow_their_inputs_to_the_device_and_share_no_memory(device, rows):
    constants = {"starts": np.int64([1]), "ends": np.int64([-2]), "axes": np.int64([1]), "one": np.float32(1)}
    source, x = encode(VIEWS, **constants), normal(rows, 7)
    model, expected, given = (
        plait.load(source, device=device),
        plait.load(source).run({"x": x}),
        plait.to_device(x, DEVICE),
    )
    rooms = {name: plait.to_device(np.zeros_like(array), DEVICE) for name, array in expected.items()}
    results = [
        model.run({"x": given}),
        model.run({"x": x}, output_device=DEVICE),
        model.run({"x": plait.to_device(x.astype(np.float64), DEVICE)}),
        model.run_async({"x": given}).result(),
        model.run({"x": x}, out=rooms),
    ]
    model.run({"x": plait.to_device(x + 1, DEVICE)})
    for result in results:
        assert {(type(each), each.device) for each in result.values()} == {(plait.DeviceArray, DEVICE)}
        np.testing.assert_equal({name: each.numpy() for name, each in result.items()}, expected)
    np.testing.assert_equal(model.run({"x": given}, output_device="cpu"), expected)
    np.testing.assert_equal(np.asarray(pickle.loads(pickle.dumps(given))), x)
    if rows > 0:
        with pytest.raises(plait.InputError, match="shares memory with 'x'"):
            model.run({"x": given}, out={"whole": given})


def test_tensors_pass_through_the_host_where_it_must_read_them():
    graph = "(float[n] x, int64[2] shape, float scale) => (y) { r = Reshape(x, shape) y = Mul(r, scale) }"
    feeds = {"x": normal(6), "shape": np.int64([2, 3]), "scale": np.float32([2])}
    given = {name: plait.to_device(array, DEVICE) for name, array in feeds.items()}
    np.testing.assert_equal(on_device(encode(graph)).run(given)["y"].numpy(), 2 * feeds["x"].reshape(2, 3))
    split = plait.load(
        encode("(float[n] x) => (y) { a = Neg(x) b = Atan(a) y = Neg(b) }"), device=[DEVICE, "cpu"]
    )
    assert_close(split.run({"x": given["x"]})["y"].numpy(), np.arctan(feeds["x"]))


def test_outputs_outlive_their_model_and_their_memory_is_used_again():
    before, image = live(), normal(1, 3, 8, 9)
    model = on_device(layered())
    kept = model.run({"image": image}, output_device=DEVICE)["scores"]
    model.run({"image": -image}, output_device=DEVICE)
    held = live()
    assert len([model.run({"image": -image}, output_device=DEVICE)["scores"].numpy() for _ in range(3)]) == 3
    assert live() == held
    del model
    assert_close(kept.numpy(), plait.load(layered()).run({"image": image})["scores"])
    del kept
    assert live() == before


def test_threads_keep_their_own_outputs():
    model = on_device(encode("(float[n] x) => (float[n] y) { y = Neg(x) }"))

    def negate_twice(number):
        once = model.run({"x": np.full(1 + number % 3, number, np.float32)}, output_device=DEVICE)["y"]
        return model.run({"x": once})["y"].numpy().tolist()

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(negate_twice, range(200))) == [[i] * (1 + i % 3) for i in range(200)]


def test_wrong_arguments_say_why():
    model, feed = on_device(layered()), {"image": normal(1, 3, 8, 9)}
    for keywords, error, message in [
        ({"stream": "main"}, plait.InputError, "the stream is 'main'"),
        ({"output_device": 0}, plait.InputError, "output_device is 0"),
        ({"output_device": "gpu"}, plait.DeviceError, "there is no device 'gpu'"),
        ({"out": {"scores": plait.to_device(normal(3), DEVICE)}}, plait.InputError, r"its array has \[3\]"),
    ]:
        with pytest.raises(error, match=message):
            model.run(feed, **keywords)
    with pytest.raises(plait.InputError, match="has type int64, but the model takes float32"):
        model.run({"image": plait.to_device(np.zeros((1, 3, 8, 9), np.int64), DEVICE)})
    with pytest.raises(plait.InputError, match="must name a GPU"):
        plait.to_device([1.0], "cpu")
