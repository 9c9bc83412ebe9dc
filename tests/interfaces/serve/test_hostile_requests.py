"""Hostile but bounded requests leave a server answering, and its memory flat."""

import gzip
import http.client
import json
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.serve.processes import minilm_folder, plait_serve
from graphs import encode, identity
from language import scripted, spell
from plait.serve._bodies import depth_of
from serving import answer_on, ask, begin, metric, wait_until

ECHO, COUNT, FILL = (f"/v2/models/{name}/infer" for name in ("echo", "count", "fill"))
FOREVER = {"inputs": [{"name": "steps", "datatype": "INT64", "shape": [], "data": [2**62]}]}
ENDLESS_TEXT = {"model": "parrot", "prompt": "go", "max_tokens": 10**6}
QUEUE, MIB = 8, 2**20


def tensor(**changes):
    return {"inputs": [{"name": "x", "datatype": "FP32", "shape": [1, 2], "data": [1, 2]} | changes]}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    loop = """(int64 steps) => (int64 total) {
        total = Loop(steps, , zero) <body = step (int64 i, bool go, int64 sum) => (bool on, int64 next) {
            on = Identity(go)
            next = Max(sum, i)
        }>
    }"""
    graphs = {
        "echo": identity("float[n, 2]"),
        "words": identity("string[n]"),
        "count": encode(loop, zero=np.int64(0)),
    }
    graphs["fill"] = encode("(int64[1] size) => (float[?] y) { y = ConstantOfShape(size) }")
    for name, content in graphs.items():
        (folder / f"{name}.onnx").write_bytes(content)
    scripted(folder / "parrot", "llama", spell("llama", "on and on "), 1)
    return [*folder.iterdir(), "--max-tokens", 10**6]


@pytest.fixture(scope="module")
def server(models, tmp_path_factory):
    minilm = minilm_folder(tmp_path_factory.mktemp("embedding"))
    with plait_serve(minilm, *models, "--max-body", 4, "--max-queue", QUEUE, "--max-memory", 64) as running:
        yield running
        assert "Traceback" not in running.log.read_text()


def is_idle(server):
    """Whether it takes next to no processor time over a stretch that is long enough to count."""
    before = metric(server, "process_cpu_seconds_total")
    time.sleep(0.3)
    return metric(server, "process_cpu_seconds_total") - before < 0.03


def binary(header, data):
    text = json.dumps(header).encode()
    return text + data, {"Inference-Header-Content-Length": str(len(text))}


def raw(size, data, name="x", datatype="FP32", shape=(1, 2)):
    return binary(
        {
            "inputs": [
                {"name": name, "datatype": datatype, "shape": shape, "parameters": {"binary_data_size": size}}
            ]
        },
        data,
    )


def size_of(elements):
    return {"inputs": [{"name": "size", "datatype": "INT64", "shape": [1], "data": [elements]}]}


HOSTILE = [
    (ECHO, tensor(shape=[2, 1]), None, 400, "the model takes float32[n, 2]"),
    (ECHO, tensor(shape=[2**30, 2]), None, 400, "its data has [2]"),
    (ECHO, tensor(shape=[2**30] * 8), None, 400, "too large"),
    (ECHO, tensor(shape=[-1, 2]), None, 400, "sizes"),
    (ECHO, tensor(data=[[1], [2, 3]]), None, 400, "differ in length"),
    (ECHO, tensor(data=[1, "2" * 10**5]), None, 400, "holds a str"),
    (ECHO, tensor(data=[1, 1e300]), None, 400, "does not fit"),
    (ECHO, tensor(data=[1, 10**400]), None, 400, "input 'x'"),
    (ECHO, tensor(datatype=["FP32"]), None, 400, "datatype"),
    (ECHO, tensor(name="\ud800"), None, 400, "no input"),
    (ECHO, {"inputs": 7}, None, 400, "list of objects"),
    (ECHO, {}, None, 400, "missing input"),
    (ECHO, *raw(8, b"1234"), 400, "4 bytes left"),
    (ECHO, *raw(4, b"1234"), 400, "needs 8 bytes"),
    (ECHO, *raw(8, bytes(9)), 400, "belong to no input"),
    (ECHO, *raw(8, bytes(8), shape=[2**30, 2]), 400, "needs 8589934592 bytes"),
    (
        "/v2/models/words/infer",
        *raw(6, b"\xff\xff\xff\x7fab", datatype="BYTES", shape=[2**30]),
        400,
        "each after its length",
    ),
    ("/v2/models/words/infer", *raw(5, b"\x01\0\0\0\xff", datatype="BYTES", shape=[1]), 400, "UTF-8"),
    (ECHO, b"{}", {"Inference-Header-Content-Length": "99"}, 400, "at most the body's 2"),
    (ECHO, b"[" * 10**5, None, 400, "nested more than 32"),
    (ECHO, b"\xff{", None, 400, "not valid JSON"),
    (ECHO, b" " * (MIB + 1), None, 413, "the JSON has more"),
    (ECHO, gzip.compress(bytes(64 * MIB)), {"Content-Encoding": "gzip"}, 413, "decompressed"),
    (FILL, size_of(2**40), None, 400, "bytes"),
    (FILL, size_of(5 * MIB), None, 400, "outputs have more than 16777216 bytes"),
    (FILL, size_of(MIB), None, 400, "ask for binary data"),
    ("/v1/completions", b'{"a":' * 40 + b"1" + b"}" * 40, None, 400, "nested more than 32"),
    ("/v1/embeddings", b"[]", None, 400, "JSON object"),
    ("/v2/models/..%2Fecho/infer", b"{}", None, 404, "Not Found"),
]


@pytest.mark.parametrize(
    ("path", "body", "headers", "status", "cause"), HOSTILE, ids=[each[-1] for each in HOSTILE]
)
def test_a_hostile_request_is_refused_in_its_protocols_form(server, path, body, headers, status, cause):
    found, answer = ask(server, path, body, headers)
    assert found == status
    assert cause in (answer["error"]["message"] if path.startswith("/v1") else answer["error"])


def test_a_body_that_is_too_large_is_refused_before_it_has_come(server):
    assert answer_on(begin(server, ECHO, b"{", length=10**12))[0] == 413
    assert ask(server, ECHO, tensor())[0] == 200


def test_a_body_without_a_length_is_refused_at_the_limit(server):
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)
    connection.request("POST", ECHO, iter([bytes(MIB)] * 5))
    assert connection.getresponse().status == 413
    connection.close()


@given(
    st.recursive(
        st.text('[]{}"\\a'), lambda inner: st.lists(inner) | st.dictionaries(st.text('[{"\\'), inner)
    )
)
def test_depth_counts_only_the_brackets_outside_strings(value):
    def depth(item):
        inner = item.values() if isinstance(item, dict) else item
        return 0 if isinstance(item, str) else 1 + max(map(depth, inner), default=0)

    assert depth_of(json.dumps(value).encode()) == depth(value)


ENDLESS = {
    "inference": (COUNT, FOREVER),
    "completion": ("/v1/completions", ENDLESS_TEXT),
    "stream": ("/v1/completions", ENDLESS_TEXT | {"stream": True}),
    "embeddings": ("/v1/embeddings", {"model": "minilm", "input": ["a " * 250] * 2000}),
}


@pytest.mark.parametrize("kind", ENDLESS)
def test_a_full_queue_refuses_at_once_and_hanging_up_stops_the_work(server, kind):
    connections = [begin(server, *ENDLESS[kind]) for _ in range(QUEUE)]
    wait_until(lambda: metric(server, "plait_requests_in_flight") == QUEUE)
    assert [ask(server, ECHO, tensor())[0], ask(server, "/v2/health/live")[0]] == [429, 200]
    before = metric(server, "plait_requests_total", status="499")
    for connection in connections:
        connection.close()
    wait_until(lambda: metric(server, "plait_requests_total", status="499") == before + QUEUE)
    wait_until(lambda: is_idle(server))
    assert ask(server, ECHO, tensor())[0] == 200


def test_storms_leave_the_memory_flat(server):
    def storm():
        with ThreadPoolExecutor(200) as pool:
            statuses = Counter(
                pool.map(
                    lambda _: ask(server, ECHO, *raw(8 * 4096, bytes(8 * 4096), shape=[4096, 2]))[0],
                    range(200),
                )
            )
        assert statuses.keys() <= {200, 429}
        assert statuses[200] >= QUEUE
        for path, body, headers, status, _ in HOSTILE:
            assert ask(server, path, body, headers)[0] == status
        for _ in range(20):
            begin(server, ECHO, bytes(MIB), length=2 * MIB).close()
        wait_until(lambda: metric(server, "plait_requests_in_flight") == 0)
        return metric(server, "process_resident_memory_bytes")

    # malloc keeps some freed memory for each thread. One storm sends more than this, so a leak would show.
    sizes = [storm() for _ in range(8)]
    assert sizes[-1] - max(sizes[:3]) < 48 * MIB


def test_a_request_ends_at_its_deadline(models):
    with plait_serve(*models, "--timeout", 0.3) as server:
        connections = [
            begin(server, COUNT, FOREVER),
            begin(server, "/v1/completions", ENDLESS_TEXT),
            begin(server, ECHO, b"{", length=9),
        ]
        for status, answer in map(answer_on, connections):
            assert (status, b"more than 0.3 seconds" in answer) == (400, True)
        status, events = answer_on(begin(server, *ENDLESS["stream"]))
        assert (status, json.loads(events.split(b"data: ")[-1])["error"]["code"]) == (200, "timeout")
        wait_until(lambda: is_idle(server))


def test_sigterm_lets_requests_finish_and_exits_with_0(models):
    with plait_serve(*models) as server:
        body = json.dumps(tensor()).encode()
        connection = begin(server, ECHO, body[:-1], length=len(body))
        wait_until(lambda: metric(server, "plait_requests_in_flight") == 1)
        server.process.send_signal(signal.SIGTERM)

        def refuses():
            try:
                return ask(server, "/v2/health/ready") is None
            except ConnectionError:
                return True

        wait_until(refuses)
        connection.sendall(body[-1:])
        status, answer = answer_on(connection)
        assert (status, json.loads(answer)["outputs"][0]["data"]) == (200, [1, 2])
        assert server.process.wait(60) == 0
