"""The Open Inference Protocol, through Triton's own client."""

import json

import ml_dtypes
import numpy as np
import onnx
import pytest
import tritonclient.http as triton
from numpy.testing import assert_array_equal
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

import plait
from bench.serve.processes import plait_serve
from graphs import DIGITS, build, encode, identity, normal
from serving import ask, metric

TYPES = {
    "bool": bool,
    "float16": np.float16,
    "double": np.float64,
    "int8": np.int8,
    "uint64": np.uint64,
    "int64": np.int64,
}
TYPES |= {"string": object, "bfloat16": ml_dtypes.bfloat16}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    table = build("""(float[n, 2] x, seq(float) list) => (seq(map(string, float)) scores, seq(float) again) {
        scores = ai.onnx.ml.ZipMap<classlabels_strings = ["no", "yes"]>(x)
        again = Identity(list)
    }""")
    table.opset_import.append(onnx.helper.make_opsetid("ai.onnx.ml", 3))
    models = {name: identity(f"{name}[n, m]") for name in TYPES} | {"table": table.SerializeToString()}
    models["signs"] = encode("(float[n] x) => (float[n] y, float[n] z) { y = Neg(x) z = Abs(x) }")
    for name, content in models.items():
        (folder / f"{name}.onnx").write_bytes(content)
    with plait_serve(DIGITS / "digits.onnx", *folder.iterdir()) as running:
        yield running
        assert "Traceback" not in running.log.read_text()


@pytest.fixture
def client(server):
    with triton.InferenceServerClient(f"127.0.0.1:{server.port}") as connected:
        yield connected


def given(name, array, is_binary=True):
    entry = triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype))
    return entry.set_data_from_numpy(array, is_binary)


def test_health_readiness_and_metadata(client):
    assert client.is_server_live()
    assert client.is_server_ready()
    assert client.get_server_metadata()["extensions"] == ["binary_tensor_data"]
    assert [
        client.is_model_ready(*each) for each in (["digits"], ["digits", "1"], ["digits", "2"], ["other"])
    ] == [True, True, False, False]
    metadata = client.get_model_metadata("digits")
    assert metadata["inputs"] == [{"name": "image", "datatype": "FP32", "shape": [-1, 1, 8, 8]}]
    assert metadata["outputs"] == [{"name": "probabilities", "datatype": "FP32", "shape": [-1, 10]}]


@pytest.mark.parametrize("is_binary", [True, False])
@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
def test_the_answer_is_the_librarys(client, is_binary, compression):
    image, output = normal(3, 1, 8, 8), triton.InferRequestedOutput("probabilities", is_binary)
    result = client.infer(
        "digits",
        [given("image", image, is_binary)],
        outputs=[output],
        request_id="7",
        request_compression_algorithm=compression,
    )
    expected = plait.load(DIGITS / "digits.onnx").run({"image": image})["probabilities"]
    assert_array_equal(result.as_numpy("probabilities"), expected, strict=True)
    assert result.get_response()["id"] == "7"


@pytest.mark.parametrize("name", TYPES)
def test_each_type_makes_the_round_trip(client, name):
    special = {"string": [[b"", "naïve".encode()]], "uint64": [[1, 2**64 - 1]], "double": [[0.1, np.inf]]}
    array = np.array(special.get(name, [[0, 1]]), TYPES[name])
    assert_array_equal(client.infer(name, [given("x", array)]).as_numpy("y"), array, strict=True)
    # Triton's client has no JSON for this type.
    if name != "bfloat16":
        result = client.infer(
            name, [given("x", array, False)], outputs=[triton.InferRequestedOutput("y", False)]
        )
        assert result.as_numpy("y").tolist() == ([["", "naïve"]] if name == "string" else array.tolist())


def test_outputs_come_as_asked_and_data_may_be_nested_or_empty(server, client):
    outputs = [triton.InferRequestedOutput("z", False), triton.InferRequestedOutput("y")]
    result = client.infer("signs", [given("x", np.float32([-2]))], outputs=outputs)
    assert [(each["name"], "data" in each) for each in result.get_response()["outputs"]] == [
        ("z", True),
        ("y", False),
    ]
    assert (result.as_numpy("z"), result.as_numpy("y")) == (2, 2)
    for shape, data in (([2, 1], [[1], [2]]), ([0, 3], [])):
        _, answer = ask(
            server,
            "/v2/models/int8/infer",
            {"inputs": [{"name": "x", "datatype": "INT8", "shape": shape, "data": data}]},
        )
        assert answer["outputs"] == [
            {"name": "y", "datatype": "INT8", "shape": shape, "data": np.ravel(data).tolist()}
        ]


def test_maps_and_sequences_travel_as_tensors(client):
    x = normal(3, 2)
    result = client.infer("table", [given("x", x), given("list", x)])
    assert_array_equal(result.as_numpy("scores"), x)
    assert_array_equal(result.as_numpy("again"), x)
    assert json.loads(result.get_output("scores")["parameters"]["keys"]) == ["no", "yes"]


def test_mistakes_reach_the_client_with_their_cause_and_are_counted(server, client):
    with pytest.raises(InferenceServerException, match=r"\[400\].*has shape \[8, 8\]"):
        client.infer("digits", [given("image", normal(8, 8))])
    with pytest.raises(InferenceServerException, match=r"\[404\].*no model 'nothing'"):
        client.infer("nothing", [])
    with pytest.raises(InferenceServerException, match="'classification' is not implemented"):
        client.infer(
            "signs", [given("x", normal(2))], outputs=[triton.InferRequestedOutput("y", class_count=1)]
        )
    assert metric(server, "plait_requests_total", model="digits", status="400") == 1
    assert metric(server, "plait_request_seconds_count", model="nothing") == 0
    assert metric(server, "plait_memory_bytes") > 0
