"""Who may reach a server, and what stops it from starting."""

import os
import socket
import subprocess
import sys

import openai
import pytest

from bench.serve.processes import plait_serve
from graphs import DIGITS
from serving import ask

MODEL = DIGITS / "digits.onnx"


def test_as_it_comes_it_is_on_loopback_and_closed_to_web_pages():
    with plait_serve(MODEL) as server:
        assert "listening on http://127.0.0.1:" in server.log.read_text()
        for host in ("localhost", f"127.0.0.1:{server.port}", "[::1]:80"):
            assert ask(server, "/v2", headers={"Host": host})[0] == 200
        for headers in (
            {"Origin": "https://page.invalid"},
            {"Origin": "null"},
            {"Host": "localhost.page.invalid"},
        ):
            assert ask(server, "/v2/models/digits/infer", {}, headers)[0] == 403
        assert ask(server, "/v2/models/digits/")[0] == 404


@pytest.mark.parametrize(
    ("flags", "variables"), [(["--api-key", "sesame"], {}), ([], {"PLAIT_API_KEY": "sesame\n"})]
)
def test_a_key_guards_all_but_health(flags, variables):
    with plait_serve(MODEL, *flags, environment=os.environ | variables) as server:
        assert [ask(server, f"/v2/health/{state}")[0] for state in ("live", "ready")] == [200, 200]
        for path in (
            "/v2",
            "/v2/models/digits/ready",
            "/v1/models",
            "/metrics",
            "/v2/health/live/../../models/digits",
        ):
            for headers in (
                {},
                {"Authorization": "Bearer sesam"},
                {"Authorization": "sesame"},
                {"Authorization": "Bearer \xe9"},
            ):
                assert ask(server, path, headers=headers)[0] == 401
        assert (
            ask(server, "/metrics", headers={"Authorization": "Bearer sesame", "Host": "proxy.invalid"})[0]
            == 200
        )
        assert (
            openai.OpenAI(base_url=f"{server.url}/v1", api_key="sesame").models.list().data[0].id == "digits"
        )
        with pytest.raises(openai.AuthenticationError):
            openai.OpenAI(base_url=f"{server.url}/v1", api_key="other").models.list()
        assert "sesame" not in server.log.read_text()


def start(*arguments, **variables):
    command = [sys.executable, "-m", "plait", "serve", *map(str, arguments)]
    result = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, timeout=60)
    assert "Traceback" not in result.stderr
    return result.returncode, result.stderr


# The model is missing, so that no server could start here even if the check were gone.
@pytest.mark.parametrize(
    ("arguments", "variables", "status", "message"),
    [
        (["--host", "0.0.0.0"], {}, 2, "give --api-key or PLAIT_API_KEY, or --allow-no-key"),
        ([], {"PLAIT_API_KEY": ""}, 2, "the API key is empty"),
        (["other/absent.onnx"], {}, 2, "two models would be named"),
        ([], {}, 1, "absent.onnx: no such file"),
    ],
)
def test_a_wrong_start_says_why(arguments, variables, status, message):
    found, printed = start("absent.onnx", *arguments, "--port", 0, **variables)
    assert (found, message in printed) == (status, True)


def test_a_port_that_is_taken_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert start(MODEL, "--port", port) == (
            1,
            f"plait: cannot listen on 127.0.0.1, port {port}: Address already in use\n",
        )
