"""Which kernels a run uses."""

import json
import tempfile
from collections import Counter
from pathlib import Path

import plait


def count_kernels(model, inputs, with_units=False):
    """Whether a product runs on pieces depends on the processor, so only `with_units` shows it."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "run.json"
        with plait.trace(path):
            model.run(inputs)
        events = json.loads(path.read_text())["traceEvents"]
    names = [event["args"]["kernel"] for event in events if "kernel" in event.get("args", {})]
    return Counter(name if with_units else name.removesuffix(".pieces") for name in names)
