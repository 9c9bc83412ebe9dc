"""Imports the named packages in every order, each in a new process, and has each of them compute.

Usage: python import_orders.py plait onnxruntime [torch]
"""

import itertools
import subprocess
import sys
import time
from pathlib import Path

MODEL = Path(__file__).parents[3] / "examples" / "digits" / "digits.onnx"
# Shows where a process stands before it ends it, so that a hang can be told from a slow machine.
WATCHDOG = "import faulthandler; faulthandler.dump_traceback_later(300, exit=True)"
START = f"""
import numpy as np
path, feeds = {str(MODEL)!r}, {{"image": np.eye(8, dtype=np.float32).reshape(1, 1, 8, 8)}}
"""
# Each also raises an error from C++, which is where clashing runtimes show.
WORK = {
    "plait": """
ours = plait.load(path).run(feeds)["probabilities"]
with raises(plait.ModelError): plait.load(b"no model")
""",
    "onnxruntime": """
(theirs,) = onnxruntime.InferenceSession(path).run(None, feeds)
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidProtobuf
with raises(InvalidProtobuf): onnxruntime.InferenceSession(b"no model")
""",
    "torch": """
assert (torch.ones(300, 300) @ torch.ones(300, 300) == 300).all()
with raises(RuntimeError): torch.ones(2) @ torch.ones(3)
""",
}
END = "np.testing.assert_allclose(ours, theirs, atol=1e-5)"


def main(packages):
    for order in itertools.permutations(packages):
        lines = [f"import {name}" for name in order]
        lines += [START, "raises = np.testing.assert_raises", *(WORK[name] for name in order), END]
        start = time.monotonic()
        subprocess.run([sys.executable, "-c", "\n".join([WATCHDOG, *lines])], check=True)
        print(f"{time.monotonic() - start:5.1f} s", end="  ", file=sys.stderr, flush=True)
        print(*order, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
