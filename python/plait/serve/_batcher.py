"""Shares an embedding model's runs among the requests that wait for it."""

import os
import threading
from collections import defaultdict, deque
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import Any

import numpy as np

import plait.text
from plait import _core
from plait.text._embedding import RUN_COST
from plait.text._encoder import Tokens
from plait.text._pooling import Vectors

# Enough to share the weights well, and short enough for a new request to wait for.
_BATCH_TOKENS = 512
# Runs that have a core each never wait for one another, nor for a thread that the server's own has displaced.
_MOST_RUNS = 8


class _Job:
    def __init__(self, texts: list[Tokens]) -> None:
        self.texts, self.future = texts, Future[Vectors]()
        self.order = sorted(range(len(texts)), key=lambda position: len(texts[position].ids))
        self.vectors: dict[int, Vectors] = {}


_Text = tuple[_Job, int]


class Batcher:
    """No text waits for company: a free thread takes one, and whichever of about its length are there."""

    def __init__(self, model: plait.text.EmbeddingModel) -> None:
        self._model = model
        self._changed = threading.Condition()  # guards what follows, and the jobs
        self._jobs: deque[_Job] = deque()  # They take turns to start a batch.
        self._by_length: defaultdict[int, dict[_Text, None]] = defaultdict(dict)  # The oldest first.
        self._running: dict[_core.Flag, list[_Text]] = {}
        for _ in range(min(len(os.sched_getaffinity(0)), _MOST_RUNS)):
            threading.Thread(target=self._work, name="embed", daemon=True).start()

    def submit(self, texts: list[Tokens]) -> Future[Vectors]:
        """Cancelling the future stops the runs that no other request has a part in."""
        job = _Job(texts)
        job.future.add_done_callback(lambda _: self._forget(job))
        with self._changed:
            self._jobs.append(job)
            for position, text in enumerate(texts):
                self._by_length[len(text.ids)][job, position] = None
            self._changed.notify(len(texts))
        return job.future

    def _forget(self, job: _Job) -> None:
        with self._changed:
            for position in job.order:
                self._by_length[len(job.texts[position].ids)].pop((job, position), None)
            job.order.clear()
            for cancel, batch in self._running.items():
                cancel.value = all(owner.future.done() for owner, _ in batch)

    def _next_text(self) -> _Text | None:
        """The longest that is left of the job whose turn it is."""
        while self._jobs:
            job = self._jobs.popleft()
            while job.order:
                position = job.order.pop()
                if self._by_length[len(job.texts[position].ids)].pop((job, position), False) is None:
                    self._jobs.append(job)
                    return job, position
        return None

    def _with_company(self, first: _Text) -> list[_Text]:
        longest = len(first[0].texts[first[1]].ids)
        batch, padding = [first], 0
        for length in range(longest, max(longest - RUN_COST, 0), -1):
            waiting = self._by_length[length]
            while (
                waiting
                and padding + longest - length <= RUN_COST
                and (len(batch) + 1) * longest <= _BATCH_TOKENS
            ):
                batch.append(next(iter(waiting)))
                del waiting[batch[-1]]
                padding += longest - length
        return batch

    def _work(self) -> None:
        while True:
            self._run_one_batch()

    def _run_one_batch(self) -> None:
        cancel = _core.Flag()
        with self._changed:
            while (first := self._next_text()) is None:
                self._changed.wait()
            self._running[cancel] = batch = self._with_company(first)
        outcomes: dict[_Job, Any] = {}
        try:
            vectors = self._model._embed_tokens([job.texts[position] for job, position in batch], cancel)
            with self._changed:
                for (job, position), vector in zip(batch, vectors, strict=True):
                    job.vectors[position] = vector
                    if len(job.vectors) == len(job.texts):
                        outcomes[job] = np.stack([job.vectors[each] for each in range(len(job.texts))])
        except Exception as error:
            outcomes = {job: error for job, _ in batch}
        with self._changed:
            del self._running[cancel]
        for job, outcome in outcomes.items():
            # It may have been cancelled, or have failed in another batch.
            with suppress(InvalidStateError):
                if isinstance(outcome, Exception):
                    job.future.set_exception(outcome)
                else:
                    job.future.set_result(outcome)
