"""The GPU tests that need no pytest, on a real device."""

import importlib
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import onnx
import torch

from bench.gpu_kit import binding, sharing

sys.modules["plait"] = binding
sys.path.append(str(binding.KIT / "tests"))
problems, graphs, scenarios = map(importlib.import_module, ("gpu_problems", "graphs", "cuda_scenarios"))


def threads_get_the_bits_of_serial_runs(device: str) -> None:
    """Each shape comes often enough for CUDA to replay it as a graph."""
    model = binding.load(graphs.layered(), device, strict=True)
    feeds = [{"image": graphs.normal(1 + i % 2, 3, 8 + i % 3, 9, seed=i)} for i in range(192)]
    expected = [model.run(feed)["scores"] for feed in feeds]
    on_cpu = binding.load(graphs.layered())
    with ThreadPoolExecutor(16) as pool:
        for feed, serial, found in zip(feeds, expected, pool.map(model.run, feeds), strict=True):
            problems.assert_close(serial, on_cpu.run(feed)["scores"])
            assert found["scores"].tobytes() == serial.tobytes(), "the bits differ from those of a serial run"


def a_decoder_keeps_its_state(device: str) -> None:
    """The cache outgrows its first block, and the later steps are replays."""
    source = onnx.load(binding.KIT / "tests/decoder/model.onnx").SerializeToString()
    ids = np.random.default_rng(0).integers(0, 320, (1, 140))
    reference, model = binding.load(source, optimize=False), binding.load(source, device, strict=True)
    expected, state = reference.run({"input_ids": ids}, reference.state())["logits"], model.state()
    found = [model.run({"input_ids": part}, state)["logits"] for part in np.split(ids, range(120, 140), 1)]
    problems.assert_close(np.concatenate(found, axis=1), expected, error=1e-4)


def checks_for(device: str) -> Iterator[tuple[str, Callable[[], None]]]:
    vars(problems)["DEVICE"] = device
    for family in problems.FAMILIES:
        yield family, partial(problems.check, family, seeds=50, most=70)
    yield "threads", partial(threads_get_the_bits_of_serial_runs, device)
    yield "decoder", partial(a_decoder_keeps_its_state, device)
    if device.startswith("cuda") or not torch.cuda.is_available():
        negation = graphs.encode("(float[m, n] x) => (float[m, n] y) { y = Neg(x) }")
        yield "PyTorch's tensors", partial(sharing.runs_after_pytorchs_stream, device, negation)
    if device.startswith("cuda"):
        yield "tensor cores", scenarios.tensor_cores_keep_what_the_precision_promises
