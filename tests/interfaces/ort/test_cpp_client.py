"""Programs that are built against onnxruntime's own headers and library. `make test-ort` fetches those."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

from graphs import ROOT, build

HERE = Path(__file__).parent
REAL = ROOT / "build-onnxruntime"
COMPILE = ["c++", "-std=c++20", f"-isystem{REAL}/include/onnxruntime/core/session", f"-I{ROOT}/include"]
SCENARIOS = re.findall(r'\{"(\w+)", \1\}', (HERE / "client.cpp").read_text())


def test_the_slots_have_the_order_and_signatures_of_the_header():
    result = subprocess.run([*COMPILE, "-fsyntax-only", HERE / "slots.cpp"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def save_models(folder):
    scale = build(
        """(float[n, 2] x, float[2] scale) => (float[n, 2] y, float[n, 2] z) {
            [product] y = Mul(x, scale)
            z = Abs(x)
        }""",
        scale=np.float32([2, 3]),
    )
    scale.producer_name, scale.domain, scale.doc_string, scale.model_version = "maker", "org", "about", 3
    scale.graph.doc_string = "the graph"
    onnx.helper.set_model_props(scale, {"key": "value"})
    containers = build(
        """(string[n] words, seq(float) list, map(string, float) counts, optional(float[1]) maybe)
            => (string[n] twice, seq(float) longer, seq(map(string, float)) scores, int64 given) {
            twice = StringConcat(words, words)
            longer = SequenceInsert(list, extra)
            row = ai.onnx.ml.DictVectorizer<string_vocabulary = ["a", "b"]>(counts)
            scores = ai.onnx.ml.ZipMap<classlabels_strings = ["y", "x"]>(row)
            has = OptionalHasElement(maybe)
            given = Cast<to = 7>(has)
        }""",
        extra=np.float32([9]),
    )
    containers.opset_import.append(onnx.helper.make_opsetid("ai.onnx.ml", 3))
    containers.graph.input[1].type.sequence_type.elem_type.tensor_type.ClearField("shape")
    containers.graph.output[1].type.sequence_type.elem_type.tensor_type.ClearField("shape")
    nibbles = build(
        """(int4[3] x) => (float[3] wide, int4[3] negated) {
            wide = DequantizeLinear(x, one)
            minus = Neg(wide)
            negated = QuantizeLinear<output_dtype = 22>(minus, one)
        }""",
        one=np.float32(1),
    )
    nibbles.opset_import[0].version = 21
    external = build("(float[n, 2] x) => (float[n, 2] y) { y = Mul(x, w) }", w=np.float32([0, 0]))
    onnx.external_data_helper.set_external_data(external.graph.initializer[0], "weights.bin", 0, 8)
    external.graph.initializer[0].ClearField("raw_data")
    counting = build(
        """(int64 steps) => (int64 total) {
            total = Loop(steps, , zero) <body = step (int64 i, bool go, int64 sum) => (bool on, int64 next) {
                on = Identity(go)
                next = Add(sum, i)
            }>
        }""",
        zero=np.int64(0),
    )
    wrong = build("(float x) => (float y) { y = Neg<odd = 1>(x) }")
    models = {"scale": scale, "containers": containers, "nibbles": nibbles, "external": external}
    for name, model in (models | {"counting": counting, "wrong": wrong}).items():
        (folder / f"{name}.onnx").write_bytes(model.SerializeToString())
    (folder / "page.html").write_text("<html>Not found</html>")


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """Is linked as programs are: to the real library's soname and version, with an RPATH that leads there."""
    folder = tmp_path_factory.mktemp("client")
    save_models(folder)
    linking = [f"-L{REAL}/lib", "-lonnxruntime", f"-Wl,--disable-new-dtags,-rpath,{REAL}/lib"]
    sanitizers = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    subprocess.run(
        [*COMPILE, *sanitizers, HERE / "client.cpp", "-o", folder / "client", *linking], check=True
    )

    def run(scenario, *runner, **environment):
        command = [*runner, "./client", scenario]
        result = subprocess.run(
            command, cwd=folder, env=os.environ | environment, capture_output=True, text=True, timeout=60
        )
        assert result.returncode == 0, result.stderr
        return result.stdout.splitlines(), "plait: version" in result.stderr

    return run


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_a_client_sees_the_same_as_on_onnxruntime(client, scenario):
    # conda-forge's library is not instrumented, and what it leaks is not plait's concern.
    expected, is_plait = client(scenario, ASAN_OPTIONS="detect_leaks=0")
    assert expected
    assert not is_plait
    assert client(scenario, ROOT / "build/plait", "ort-run") == (expected, True)
    # The sanitizers' build has no command, but the same redirect.
    sanitized = ROOT / "build-asan/ort/libplait_ort_redirect.so"
    assert client(scenario, LD_AUDIT=str(sanitized)) == (expected, True)
