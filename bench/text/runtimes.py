"""Each runtime behind one interface: a prompt's ids in, and greedy tokens out, with no early stop.

A runtime is imported only by the process that measures it, and none loads a tokenizer.
"""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from bench.text.models import GGUF, INT4, VOCABULARY_SIZE

# Given a prompt, and how many tokens to add to it.
Generate = Callable[[list[int], int], Iterator[int]]


def load_plait(path: Path, threads: int, context: int) -> Generate:
    import plait

    model = plait.load(path / "model.onnx", threads=threads, last_token_only=True)
    generator = plait._core.Generator(model._native, context)

    def generate(prompt: list[int], count: int) -> Iterator[int]:
        generation = generator.start(prompt, max_tokens=count, temperature=0, stop_ids=[])
        yield from iter(generation.next, None)
        if generation.reused():
            raise RuntimeError(f"{generation.reused()} tokens of the prompt came from an earlier one's cache")

    return generate


def load_genai(path: Path, threads: int, context: int) -> Generate:
    import onnxruntime_genai as genai

    genai.disable_telemetry_events()
    config = genai.Config(str(path))
    config.overlay(json.dumps({"model": {"decoder": {"session_options": {"intra_op_num_threads": threads}}}}))
    model = genai.Model(config)

    def generate(prompt: list[int], count: int) -> Iterator[int]:
        parameters = genai.GeneratorParams(model)
        parameters.set_search_options(do_sample=False, max_length=context, min_length=context)
        generator = genai.Generator(model, parameters)
        generator.append_tokens(np.array(prompt, dtype=np.int32))
        for _ in range(count):
            generator.generate_next_token()
            yield int(generator.get_next_tokens()[0])

    return generate


def load_llama_cpp(path: Path, threads: int, context: int) -> Generate:
    """Through the C interface, since the package's Python class adds time to every token."""
    import llama_cpp
    from llama_cpp._logger import set_verbose

    llama: Any = llama_cpp
    set_verbose(False)
    llama.llama_backend_init()
    loading = llama.llama_model_default_params()
    # A mapped file would count towards the peak memory beside the repacked weights.
    loading.load_mode = llama.LLAMA_LOAD_MODE_NONE
    model = llama.llama_model_load_from_file(bytes(path), loading)
    if not model:
        raise RuntimeError(f"llama.cpp cannot load {path}")
    settings = llama.llama_context_default_params()
    settings.n_ctx = settings.n_batch = context
    settings.n_threads = settings.n_threads_batch = threads
    state = llama.llama_init_from_model(model, settings)

    def generate(prompt: list[int], count: int) -> Iterator[int]:
        llama.llama_memory_clear(llama.llama_get_memory(state), False)
        fed = prompt
        for _ in range(count):
            tokens = (llama.llama_token * len(fed))(*fed)
            if status := llama.llama_decode(state, llama.llama_batch_get_one(tokens, len(fed))):
                raise RuntimeError(f"llama_decode gave {status}")
            logits = np.ctypeslib.as_array(llama.llama_get_logits_ith(state, -1), (VOCABULARY_SIZE,))
            fed = [int(logits.argmax())]
            yield fed[0]

    return generate


# For each runtime: its loader, and the form of the model that it reads.
RUNTIMES = {
    "plait": (load_plait, INT4),
    "onnxruntime-genai": (load_genai, INT4),
    "llama-cpp-python": (load_llama_cpp, GGUF),
}
