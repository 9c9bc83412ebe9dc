"""The GPU tests that need no pytest, on a real device."""

import importlib
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from bench.gpu_kit import binding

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


def checks_for(device: str) -> Iterator[tuple[str, Callable[[], None]]]:
    vars(problems)["DEVICE"] = device
    for family in problems.FAMILIES:
        yield family, partial(problems.check, family, seeds=50, most=70)
    yield "threads", partial(threads_get_the_bits_of_serial_runs, device)
    if device.startswith("cuda"):
        yield "tensor cores", scenarios.tensor_cores_keep_what_the_precision_promises
