"""What a process keeps after its runs, and for its models. Each scenario has a process of its own."""

import subprocess
import sys
import textwrap

import pytest

from graphs import ROOT, encode, normal

SUPPORT = ROOT / "tests" / "support"

PRELUDE = """
import os, pickle, resource, sys, threading, time
import numpy as np
import plait

def megabytes(column=1):
    return int(open("/proc/self/statm").read().split()[column]) * resource.getpagesize() / 2**20

def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)

def column(size):
    return {"x": np.ones((size, 1), np.float32)}

path = sys.argv[1]
sys.path.append(sys.argv[2])
"""
# For n values, it has two tensors of n by n.
SQUARE = (
    "(float[n, 1] x) => (float[1, 1] y) { t = Transpose(x) s = Add(x, t) p = Softmax(s) y = ReduceSum(p) }"
)


@pytest.fixture
def play(tmp_path):
    def run(model, scenario):
        (tmp_path / "model.onnx").write_bytes(model)
        command = [
            sys.executable,
            "-c",
            PRELUDE + textwrap.dedent(scenario),
            tmp_path / "model.onnx",
            SUPPORT,
        ]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        assert result.returncode == 0, result.stderr

    return run


def test_the_arenas_of_a_burst_go_back_while_small_runs_go_on_and_in_a_forked_child(play):
    play(
        encode(SQUARE),
        """
        model = plait.load(path, threads=1)
        model.run(column(8))
        before = megabytes()
        threads = [threading.Thread(target=model.run, args=[column(4000)]) for _ in range(4)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
        child = os.fork()
        eventually(lambda: model.run(column(8)) and megabytes() < before + 50)
        eventually(lambda: "memory" not in [thread.name for thread in plait.threads()])
        assert child == 0 or os.waitpid(child, 0)[1] == 0
    """,
    )


def test_models_share_an_idle_arena(play):
    play(
        encode(SQUARE),
        """
        models = [plait.load(path) for _ in range(10)]
        before = megabytes()
        for model in models:
            model.run(column(1500))
        assert megabytes() < before + 40, "each arena has 18 MB"
    """,
    )


def test_the_blocks_of_large_outputs_go_back_too(play):
    play(
        encode("(float[n, 1] x) => (float[n, n] y) { t = Transpose(x) y = Add(x, t) }"),
        """
        model = plait.load(path)
        before = megabytes()
        outputs = [model.run(column(4000)) for _ in range(3)]
        del outputs
        eventually(lambda: megabytes() < before + 30)
    """,
    )


def test_an_arena_grows_to_a_size_that_just_fits_the_address_limit(play):
    play(
        encode(SQUARE),
        """
        model = plait.load(path, threads=1)
        model.run(column(64))
        cap = int((megabytes(0) + 240) * 2**20)
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
        assert abs(model.run(column(5000))["y"] - 5000) < 1, "it needs 191 MB"
    """,
    )


def test_an_idle_arena_gives_way_to_another_models_output(play):
    play(
        encode(SQUARE),
        """
        from graphs import encode

        model = plait.load(path, threads=1)
        other = plait.load(encode("(float[n, 1] x) => (y) { t = Transpose(x) y = Add(x, t) }"), threads=1)
        model.run(column(5000))
        cap = int((megabytes(0) + 50) * 2**20)
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
        assert other.run(column(5000))["y"].nbytes == 100_000_000
    """,
    )


def test_a_small_model_takes_no_huge_page_and_no_descriptor(play):
    play(
        encode("(float[1, 280] x) => (float[1, 280] y) { y = MatMul(x, w) }", w=normal(280, 280)),
        """
        models = [plait.load(path)]
        before, descriptors = megabytes(), os.listdir("/proc/self/fd")
        models += [plait.load(path) for _ in range(100)]
        assert megabytes() < before + 100
        assert os.listdir("/proc/self/fd") == descriptors
        os.remove(path)
        assert pickle.loads(pickle.dumps(models[-1])).inputs == models[0].inputs
    """,
    )


def test_large_models_leave_most_descriptors_to_the_program(play):
    play(
        encode("(float[1, 600] x) => (float[1, 600] y) { y = MatMul(x, w) }", w=normal(600, 600)),
        """
        resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40))
        models = [plait.load(path) for _ in range(60)]
        assert len(os.listdir("/proc/self/fd")) < 20
        assert pickle.loads(pickle.dumps(models[-1])).inputs == models[0].inputs
    """,
    )
