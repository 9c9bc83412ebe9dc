"""Converts an ONNX export to ncnn's format with pnnx, keeping the result beside the export."""

import subprocess
import tempfile
from importlib import metadata
from pathlib import Path

from bench.networks import Arrays


def convert_to_ncnn(path: Path, inputs: Arrays) -> Path:
    """Returns the .param file, or raises a RuntimeError that says why there is none."""
    image = inputs.get("input")
    if image is None:
        raise RuntimeError("pnnx does not convert the text models")
    if len(image) != 1:
        raise RuntimeError("converted for batch 1 only")

    graph = path.with_suffix(".ncnn.param")
    if graph.exists() and graph.stat().st_mtime >= path.stat().st_mtime:
        return graph

    # The package imports torch, but the program inside it needs nothing.
    program = str(metadata.distribution("pnnx").locate_file("pnnx/pnnx"))
    shape = ",".join(map(str, image.shape))
    # pnnx writes several copies of the weights beside its input.
    with tempfile.TemporaryDirectory(dir=path.parent) as name:
        scratch = Path(name)
        (scratch / "model.onnx").symlink_to(path.resolve())
        command = [program, "model.onnx", f"inputshape=[{shape}]", "fp16=0"]
        status = subprocess.run(command, cwd=scratch, capture_output=True, check=False).returncode
        if status or not (scratch / "model.ncnn.param").exists():
            raise RuntimeError(f"pnnx cannot convert it (exit status {status})")
        (scratch / "model.ncnn.bin").replace(graph.with_suffix(".bin"))
        (scratch / "model.ncnn.param").replace(graph)
    return graph
