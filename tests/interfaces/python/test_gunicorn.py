"""examples/gunicorn, under a real gunicorn on loopback."""

import http.client
import json
import re
import runpy
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from graphs import ROOT

EXAMPLE = ROOT / "examples" / "gunicorn"
SENTENCES = ["A cat is sleeping on the sofa.", "The kitten naps on the couch.", "Interest rates rose."]
WEIGHT_BYTES = 90e6


@pytest.fixture
def port():
    # The server inherits a socket that already listens, so the first request simply waits for it.
    with socket.create_server(("127.0.0.1", 0)) as listener:
        options = ["--preload", "--workers=2", f"--bind=fd://{listener.fileno()}", "--no-control-socket"]
        command = [
            sys.executable,
            "-m",
            "gunicorn",
            *options,
            f"--pythonpath={EXAMPLE}",
            "embeddings:application",
        ]
        server = subprocess.Popen(command, pass_fds=[listener.fileno()], stderr=subprocess.PIPE, text=True)
        number = listener.getsockname()[1]
    yield number
    server.terminate()
    log = server.communicate(timeout=60)[1]
    assert (server.returncode, log.count("Booting worker"), "ERROR" in log) == (0, 2, False), log


def begin_request(port, body):
    """Sends only the headers, which keeps a worker waiting. Returns a function that sends the rest."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
    connection.request("POST", "/", headers={"Content-Length": str(len(body))})

    def finish():
        connection.send(body)
        response = connection.getresponse()
        reply = response.status, json.load(response)
        connection.close()
        return reply

    return finish


def memory_of(process, field):
    rollup = Path(f"/proc/{process}/smaps_rollup").read_text()
    return 1024 * int(re.search(rf"{field}: +(\d+)", rollup)[1])


def test_two_preloaded_workers_serve_embeddings_from_shared_weights(port):
    expected = runpy.run_path(str(EXAMPLE / "embeddings.py"))["embed"](SENTENCES)
    assert expected[0] @ expected[1] > expected[0] @ expected[2] + 0.3

    # While one worker waits for the first body, only the other can answer the second request.
    finishers = [begin_request(port, json.dumps(SENTENCES).encode()) for _ in range(2)]
    replies = [finish() for finish in reversed(finishers)]
    assert len({reply["worker"] for _, reply in replies}) == 2
    for status, reply in replies:
        assert status == 200
        np.testing.assert_array_equal(reply["embeddings"], expected)
        assert memory_of(reply["worker"], "Shared_Dirty") > 0.9 * WEIGHT_BYTES
        assert memory_of(reply["worker"], "Private_Dirty") < 0.3 * WEIGHT_BYTES

    for body in (b"not JSON", b"[]", b"[1]"):
        assert begin_request(port, body)()[0] == 400
