"""PyTorch as the peer: from the host's memory to the host's memory, as plait runs, through a CUDA graph."""

import copy
from collections.abc import Callable

import torch

from bench.networks import Arrays


def torch_runner(module: torch.nn.Module, feeds: Arrays, precision: str) -> Callable[[], object]:
    """Under "medium" all of it is bfloat16, as users would run it. Without a card it runs on the CPU."""
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    device = "cuda" if torch.cuda.is_available() else "cpu"
    module = copy.deepcopy(module).to(device)
    if precision == "medium":
        module = module.to(torch.bfloat16, memory_format=torch.channels_last)
    if hasattr(module, "bert"):
        module.bert.set_attn_implementation("sdpa")
    on_host = [torch.from_numpy(array) for array in feeds.values()]
    inputs = [tensor.to(device) for tensor in on_host]

    def forward() -> torch.Tensor:
        narrow = precision == "medium" and inputs[0].is_floating_point()
        with torch.no_grad():
            return module(*([inputs[0].bfloat16()] if narrow else inputs)).float()

    if device == "cpu":
        return forward

    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for _ in range(3):
            forward()
    with torch.cuda.graph(graph, stream=stream):
        output = forward()

    def run() -> object:
        for target, source in zip(inputs, on_host, strict=True):
            target.copy_(source)
        graph.replay()
        return output.cpu(), module  # The graph reads the module's weights, so it must live.

    return run
