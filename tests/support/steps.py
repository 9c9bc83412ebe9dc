"""Which kernels a run uses."""

import json
import tempfile
from collections import Counter
from pathlib import Path

import plait


def count_kernels(model, inputs):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "run.json"
        with plait.trace(path):
            model.run(inputs)
        events = json.loads(path.read_text())["traceEvents"]
    return Counter(event["args"]["kernel"] for event in events if "kernel" in event.get("args", {}))
