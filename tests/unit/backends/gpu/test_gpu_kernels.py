"""The GPU kernels' values, on GPU_DEVICE or else OpenCL's first: random problems, node tests and networks."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import onnx_cases
import plait
import plait.backend
from gpu_problems import DEVICE, VARIANTS, Net, assert_close, check, families_for
from graphs import DIGITS, ROOT, build, convolutional, encode, layered, normal

# Each must run on the device in one of ONNX's cases at least.
OPERATORS = """Abs Add And AveragePool BatchNormalization BitwiseAnd BitwiseOr BitwiseXor Cast Ceil Celu
    Clip Concat Conv Cos Div Elu Equal Erf Exp Expand Flatten Floor Gather GatherElements GatherND Gelu Gemm
    GlobalAveragePool GlobalMaxPool Greater GreaterOrEqual GroupNormalization HardSigmoid HardSwish
    InstanceNormalization IsInf IsNaN LeakyRelu Less LessOrEqual Log LogSoftmax MatMul Max MaxPool Min Mish
    Mod Mul Neg Not Or PRelu Pad Pow RMSNormalization Reciprocal ReduceL1 ReduceL2 ReduceLogSum ReduceMax
    ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Relu Reshape Resize Round Selu Sigmoid Sign
    Sin Slice Softmax Softplus Softsign Split Sqrt Squeeze Sub Tanh ThresholdedRelu Transpose Unsqueeze
    Where Xor""".split()

both_kinds = pytest.mark.parametrize(
    "variant", [each for each in VARIANTS if each in ("tiles-16", "registers-6")], indirect=True
)


def on_device(model, **options):
    return plait.load(model, device=DEVICE, strict=True, **options)


def expect_reference(model, feeds):
    expected = plait.load(model, optimize=False).run(feeds)
    for name, found in on_device(model).run(feeds).items():
        assert_close(found, expected[name])


@pytest.mark.parametrize(
    ("variant", "family"),
    [(each, family) for each in VARIANTS for family in families_for(each)],
    indirect=["variant"],
)
def test_random_problems_give_the_references_values(variant, family):
    check(family, seeds=50, most=70)


def test_channels_beyond_one_run_of_zeros_are_padded(variant):
    net = Net(0, most=0)
    output = net.op(
        "Conv", net.input(net.array([1, 1100, 3, 9])), net.array([3, 1100, 3, 3]), pads=[1, 0, 1, 0]
    )
    assert_close(net.load(output, device=DEVICE, strict=True).run(net.feeds)[output], net.expected(output))


@both_kinds
@pytest.mark.parametrize(
    ("rows", "depth", "columns"), [(1, 256, 1), (5, 1001, 63), (64, 4200, 64), (65, 700, 130)]
)
def test_a_deep_product_with_a_small_output_is_right(variant, rows, depth, columns):
    """A GPU's variant splits the depth, if the device has more compute units than the output has tiles."""
    graph = "(float[m, k] x, float[m, n] r) => (y) { p = Gemm(x, w, b) q = Add(p, r) y = Relu(q) }"
    model = encode(graph, w=normal(depth, columns, seed=1), b=normal(columns, seed=2))
    expect_reference(model, {"x": normal(rows, depth), "r": normal(rows, columns, seed=3)})


@both_kinds
@pytest.mark.parametrize("causal", [0, 1])
@pytest.mark.parametrize(("queries", "keys", "width"), [(1, 200, 8), (130, 130, 64), (70, 150, 130)])
def test_attention_over_several_tiles_is_right(variant, queries, keys, width, causal):
    """The scores grow along the keys, so each tile rescales the sums; the first rows start hidden."""
    graph = f"""(float[b, 4, s, 40] q, float[b, 2, t, 40] k, float[b, 2, t, e] v, float[s, t] mask) => (y) {{
        y = Attention<is_causal = {causal}>(q, k, v, mask) }}"""
    mask = np.tile(np.linspace(-30, 30, keys, dtype=np.float32), (queries, 1))
    mask[::2, 1:100] = -np.inf
    mask[::4, 0] = 0 if causal else -np.inf
    feeds = {"q": normal(2, 4, queries, 40), "k": normal(2, 2, keys, 40, seed=1), "mask": mask}
    model = build(graph)
    model.opset_import[0].version = 23
    expect_reference(model.SerializeToString(), feeds | {"v": normal(2, 2, keys, width, seed=2)})


@both_kinds
def test_long_rows_and_large_grids(variant):
    model = encode("""(float[m, n] x) => (float[m, n] a, float[m, n] b, float[m, 1] c, float[1, n] d) {
        a = Softmax(x)
        b = LayerNormalization(x, one)
        c = ReduceSumSquare(x, last)
        d = ReduceSumSquare(x, first)
    }""", one=np.float32([1]), first=np.int64([0]), last=np.int64([1]))  # fmt: skip
    expect_reference(model, {"x": normal(2, 70001)})
    expect_reference(model, {"x": normal(70001, 5)})


@both_kinds
@pytest.mark.parametrize("op", ["Relu", "Sigmoid", "Tanh", "Erf", "Gelu", "HardSwish", "Exp"])
def test_activations_are_accurate_and_pass_nan_on(variant, op):
    sizes = np.geomspace(1e-20, 80, 5000, dtype=np.float32)
    feeds = {"x": np.concatenate([sizes, -sizes, np.float32([0, np.nan, np.inf, 1e30, -1e30])])}
    model = encode(f"(float[n] x) => (float[n] y) {{ y = {op}(x) }}")
    absolute = 3e-7 if op in ("Gelu", "HardSwish") else 0
    expected = plait.load(model, optimize=False).run(feeds)["y"]
    np.testing.assert_allclose(on_device(model).run(feeds)["y"], expected, rtol=3e-6, atol=absolute)


@pytest.mark.parametrize(("dtype", "number"), [("int8", 3), ("uint32", 12), ("int64", 7), ("bool", 9)])
def test_casts_of_extreme_floats_are_the_cpus(dtype, number):
    model = encode(f"(float[n] x) => ({dtype}[n] y) {{ y = Cast<to = {number}>(x) }}")
    expect_reference(
        model, {"x": np.float32([np.nan, np.inf, -np.inf, 1e19, -1e19, 2**32, 127.9, -128.9, -0.5, 0])}
    )


@both_kinds
@pytest.mark.parametrize("fed", [1, 100], ids=["weights", "fed"])
def test_onnx_cases_are_right(variant, fed):
    ran = set()
    for case in (case for case in onnx_cases.CASES if case.must_run):
        inputs, outputs = case.data_sets[0]
        frozen, feeds = case.with_constants(inputs, fed)
        loaded = plait.load(frozen.SerializeToString(), device=[DEVICE, "cpu"])
        placed = {row.op for row in loaded.placement() if row.device == DEVICE}
        if not placed or case.is_random:
            continue
        ran |= placed
        found = plait.backend.BackendRep(loaded).run(feeds)
        for pair in zip(found, outputs, strict=True):
            try:
                onnx_cases.assert_same(*pair)
            except AssertionError as error:
                pytest.fail(f"{case.name}: {error}")
    assert set(OPERATORS) - ran == set()


@both_kinds
@pytest.mark.parametrize(
    "path",
    [*sorted((ROOT / "tests/models/exports").glob("*.onnx")), DIGITS / "digits.onnx"],
    ids=lambda path: path.name,
)
def test_exported_networks_run_on_the_device(variant, path):
    model, net, feeds = plait.load(path, device=[DEVICE, "cpu"]), Net(0, most=0), {}
    assert {row.op for row in model.placement() if row.reason} <= {"Trilu"}
    for name, dtype, shape in model.inputs:
        sizes = [size if isinstance(size, int) else 5 if axis else 2 for axis, size in enumerate(shape)]
        feeds[name] = net.array(sizes, np.float32 if dtype == np.float32 else bool).astype(dtype)
    expected = plait.load(path, optimize=False).run(feeds)
    for name, found in model.run(feeds).items():
        assert_close(found, expected[name])


def test_threads_share_a_model_and_get_the_bits_of_serial_runs():
    model = on_device(layered())
    feeds = [{"image": normal(1 + i % 2, 3, 8 + i % 5, 9, seed=i)} for i in range(64)]
    expected = [model.run(feed)["scores"].tobytes() for feed in feeds]
    with ThreadPoolExecutor(8) as pool:
        assert [result["scores"].tobytes() for result in pool.map(model.run, feeds)] == expected


@pytest.mark.parametrize(
    ("node", "bad", "message"),
    [
        ("Gather(table, x)", 3, r"node 'subject' \(Gather\): index 3 is out of range for an axis of size 3"),
        ("Gather(table, x)", -(2**40), f"index {-(2**40)} is out of range"),
        ("Div(table, x)", 0, r"node 'subject' \(Div\): cannot divide the integer 6 by zero"),
    ],
)
def test_a_bad_value_on_the_device_is_an_input_error_and_the_next_run_works(node, bad, message):
    graph = f"(int64[3] given) => (int64[3] y) {{ x = Gather(given, order) [subject] y = {node} }}"
    encoded = encode(graph, table=np.int64([5, 6, 7]), order=np.int64([2, 1, 0]))
    model = on_device(encoded)
    with pytest.raises(plait.InputError, match=message):
        model.run({"given": np.int64([1, bad, 1])})
    good = {"given": np.int64([1, 2, -1])}
    assert_close(model.run(good)["y"], plait.load(encoded).run(good)["y"])


@pytest.mark.parametrize(
    ("graph", "reason"),
    [
        ("(float[3] x) => (float[3] y) { y = Atan(x) }", "no kernel for Atan of float32"),
        ("(double[3] x) => (double[3] y) { y = Softmax(x) }", "no kernel for Softmax of float64"),
        ("(float[1, 1, 2, 2, 2] x) => (y) { y = Conv(x, x) }", "one or two spatial axes"),
        ("(float[n] x) => (y) { pads = Constant<value_ints = [-1, 0]>() y = Pad(x, pads) }", "does not crop"),
        ("(float[1] x) => (float[1] y) { y = Clip(x, x) }", "constant bounds"),
    ],
)
def test_what_the_device_lacks_falls_back_with_a_reason(graph, reason):
    (row,) = [
        row for row in plait.load(encode(graph), device=[DEVICE, "cpu"]).placement() if row.op != "Constant"
    ]
    assert row.device == "cpu"
    assert reason in row.reason
    with pytest.raises(plait.Error, match=reason):
        on_device(encode(graph))


def test_a_tensor_beyond_the_kernels_indices_is_a_limit_error():
    model = on_device(encode("(float[m, 1] a, float[n] b) => (float[m, n] y) { y = Add(a, b) }"))
    with pytest.raises(plait.LimitError, match="count up to"):
        model.run({"a": normal(2**16, 1), "b": normal(2**16)})


def test_a_trace_has_the_devices_times_in_order(tmp_path):
    model, feed = on_device(convolutional()), {"image": normal(1, 3, 32, 32)}
    with plait.trace(tmp_path / "run.json"):
        model.run(feed)
    spans = [
        event
        for event in json.loads((tmp_path / "run.json").read_text())["traceEvents"]
        if event["ph"] == "X"
    ]
    steps = [span for span in spans if "kernel" in span.get("args", {})]
    (run,) = [span for span in spans if span["name"] == "run"]
    assert [step["args"]["kernel"] for step in steps] == ["copy", "conv", "reduce", "dense"]
    times = [run["ts"], *(step["ts"] for step in steps), run["ts"] + run["dur"]]
    assert times == sorted(times)
    assert all(step["dur"] > 0 for step in steps)


def test_an_unknown_index_is_a_device_error():
    name = DEVICE.partition(":")[0] + ":99"
    with pytest.raises(plait.DeviceError, match=f"there is no device '{name}'"):
        plait.load(convolutional(), device=name)
