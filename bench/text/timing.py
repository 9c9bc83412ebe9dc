"""Times generations, each runtime in a process of its own."""

import itertools
import statistics
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from bench.text.models import LONGEST, SMALL, VOCABULARY_SIZE, Case, obtain
from bench.text.runtimes import RUNTIMES, Generate
from bench.worker import Worker, keep_to_cores, settle

DECODED_TOKENS = 32
# Generations that run at once have short prompts, so that nearly all of the time is decoding.
SHORT_PROMPT, LONG_ANSWER = 4, 96


@dataclass(frozen=True)
class Setup:
    folder: Path
    threads: int
    rounds: int


@dataclass
class Speed:
    """Tokens a second in each round, and the peak memory of loading and one generation."""

    prompt_rates: list[float] = field(default_factory=list)
    decoding_rates: list[float] = field(default_factory=list)
    peak_bytes: int = 0

    @property
    def prompt(self) -> float:
        return statistics.median(self.prompt_rates)

    @property
    def decoding(self) -> float:
        return statistics.median(self.decoding_rates)


@contextmanager
def started(runtime: str, model: str, context: int, setup: Setup) -> Iterator[Worker]:
    path = obtain(setup.folder, model, RUNTIMES[runtime][1])
    with closing(Worker()) as worker:
        worker.call(partial(_load, runtime, path, setup.threads, context))
        yield worker


def time_case(case: Case, runtimes: Sequence[str], setup: Setup) -> dict[str, Speed]:
    """The runtimes take turns in alternating order, which spreads a slow spell of the machine over all."""
    speeds = {runtime: Speed() for runtime in runtimes}
    context = case.prompt_tokens + DECODED_TOKENS + 1
    with ExitStack() as stack:
        workers = {name: stack.enter_context(started(name, case.model, context, setup)) for name in runtimes}
        for round_number in range(setup.rounds):
            for runtime in reversed(runtimes) if round_number % 2 else runtimes:
                prompt, decoding = workers[runtime].call(partial(_time_one, case.prompt_tokens))
                speed = speeds[runtime]
                speed.prompt_rates.append(prompt)
                speed.decoding_rates.append(decoding)
                speed.peak_bytes = speed.peak_bytes or workers[runtime].peak_bytes()
    return speeds


def time_together(counts: Sequence[int], setup: Setup) -> list[float]:
    """plait's tokens a second over all generations, for each count of them at once."""
    with started("plait", SMALL, SHORT_PROMPT + LONG_ANSWER, setup) as worker:
        rounds = [[worker.call(partial(_time_many, count)) for count in counts] for _ in range(setup.rounds)]
    return [statistics.median(rates) for rates in zip(*rounds, strict=True)]


def peak_at(tokens: int, setup: Setup) -> int:
    """plait's peak memory in a fresh process, with the longest context and that much of it used."""
    with started("plait", SMALL, LONGEST, setup) as worker:
        worker.call(partial(_time_one, tokens - DECODED_TOKENS - 1))
        return worker.peak_bytes()


# The rest runs in the child.

_generate: Generate
_first_tokens = itertools.count(100)


def _load(runtime: str, path: Path, threads: int, context: int) -> None:
    global _generate
    keep_to_cores(threads)
    _generate = RUNTIMES[runtime][0](path, threads, context)
    settle()


def _new_prompt(tokens: int) -> list[int]:
    """No two start alike, so none can reuse another's cache."""
    first = next(_first_tokens)
    return [first, *np.random.default_rng(first).integers(100, VOCABULARY_SIZE, tokens - 1).tolist()]


def _time_one(prompt_tokens: int) -> tuple[float, float]:
    """Tokens a second up to the first new token, and from there on."""
    prompt = _new_prompt(prompt_tokens)
    start = time.perf_counter()
    arrivals = [time.perf_counter() for _ in _generate(prompt, DECODED_TOKENS + 1)]
    settle()
    return prompt_tokens / (arrivals[0] - start), (len(arrivals) - 1) / (arrivals[-1] - arrivals[0])


def _time_many(count: int) -> float:
    generations = [_generate(_new_prompt(SHORT_PROMPT), LONG_ANSWER) for _ in range(count)]
    start = time.perf_counter()
    with ThreadPoolExecutor(count) as pool:
        tokens = sum(pool.map(lambda generation: len(list(generation)), generations))
    return tokens / (time.perf_counter() - start)
