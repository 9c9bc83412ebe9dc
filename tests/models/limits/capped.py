"""Loads and runs a model in a child that has little memory, and is killed after some seconds of CPU time.

As a program, this file is that child. It reads the model from standard input.
"""

import json
import pickle
import resource
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np

import plait

GIB = 1 << 30


def outcome(model, seconds=1, memory=GIB, timeout=None, **options):
    """Such as "load: LimitError: ...", "run: Timeout: ..." or "result: [[1.0]]". The model has no inputs
    but those that are named for their value, such as `int64 _3`."""
    data = pickle.dumps(model if isinstance(model, bytes | Path) else model.SerializeToString())
    command = [sys.executable, __file__, json.dumps([seconds, memory, timeout, options])]
    child = subprocess.run(command, input=data, capture_output=True, timeout=300, check=False)
    assert child.returncode != -signal.SIGPROF, f"it took more than {seconds} s of CPU time"
    assert child.returncode == 0, child.stderr.decode()
    return child.stdout.decode().strip()


def main(seconds, memory, timeout, options):
    data = pickle.load(sys.stdin.buffer)
    mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (mapped + memory, mapped + memory))
    signal.setitimer(signal.ITIMER_PROF, seconds)
    stage = "load"
    try:
        model = plait.load(data, threads=1, **options)
        stage = "run"
        feeds = {info.name: np.full(info.shape, int(info.name[1:]), info.dtype) for info in model.inputs}
        print("result:", [value.tolist() for value in model.run(feeds, timeout=timeout).values()])
    except plait.Error as error:
        print(f"{stage}: {type(error).__name__}: {error}")
    signal.setitimer(signal.ITIMER_PROF, 0)


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))
