"""Each runtime behind one interface: load a file for a thread count, then run it.

A runtime is imported only by the process that measures it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.loops import Loop, Session, StateLoop
from bench.networks import Arrays

# Maps a network's inputs to its first output, in an array that the caller owns.
Run = Callable[[Arrays], NDArray[Any]]

PRECISIONS = ("highest", "high", "medium")
# OpenVINO as it comes, which rounds to bfloat16 or float16 where the processor has instructions for them.
OPENVINO_DEFAULT = "openvino-default"


def package_of(runtime: str) -> str:
    return runtime.partition("-")[0]


@dataclass(frozen=True)
class Job:
    """What one runtime is asked to run."""

    runtime: str
    path: Path
    threads: int
    inputs: Arrays
    device: str = "cpu"  # plait's.
    precision: str = "highest"  # plait's.
    loop: Loop | None = None  # For plait and onnxruntime: what a run is, if not one call.
    state_loop: StateLoop | None = None  # For plait, in place of `loop`.
    disabled_optimizers: tuple[str, ...] = ()  # For onnxruntime.


def _as_run(session: Session, loop: Loop | None) -> Run:
    return partial(loop, session) if loop else lambda inputs: session(inputs)[0]


def load_plait(job: Job) -> Run:
    import plait

    model = plait.load(job.path, threads=job.threads, device=job.device, strict=True, precision=job.precision)
    if job.state_loop:
        return partial(job.state_loop, model)
    return _as_run(lambda inputs: list(model.run(inputs).values()), job.loop)


def load_onnxruntime(job: Job) -> Run:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = job.threads
    session = onnxruntime.InferenceSession(
        job.path,
        options,
        providers=["CPUExecutionProvider"],
        disabled_optimizers=list(job.disabled_optimizers),
    )
    return _as_run(partial(session.run, None), job.loop)


def load_openvino(job: Job) -> Run:
    import openvino

    core = openvino.Core()
    model = core.read_model(job.path)
    # OpenVINO is fastest on fixed shapes, and a peer is measured at its best.
    model.reshape({name: list(array.shape) for name, array in job.inputs.items()})
    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": job.threads}
    if job.runtime != OPENVINO_DEFAULT:
        settings["INFERENCE_PRECISION_HINT"] = "f32"
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda inputs: np.asarray(request.infer(inputs, share_inputs=True)[0])


def load_ncnn(job: Job) -> Run:
    import ncnn

    net = ncnn.Net()
    net.opt.num_threads = job.threads
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
    net.opt.use_bf16_storage = False
    if net.load_param(str(job.path)) or net.load_model(str(job.path.with_suffix(".bin"))):
        raise RuntimeError(f"ncnn cannot load {job.path.name}")

    def run(inputs: Arrays) -> NDArray[Any]:
        image = inputs["input"][0]  # The converted network has no batch axis.
        with net.create_extractor() as extractor:
            extractor.input("in0", ncnn.Mat(image))
            status, output = extractor.extract("out0")
        if status:
            raise RuntimeError(f"ncnn failed with status {status}")
        return np.array(output)[np.newaxis]

    return run


LOADERS = {
    "plait": load_plait,
    "onnxruntime": load_onnxruntime,
    "openvino": load_openvino,
    OPENVINO_DEFAULT: load_openvino,
    "ncnn": load_ncnn,
}
PEERS = tuple(name for name in LOADERS if name != "plait")
